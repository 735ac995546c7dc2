"""A frontend from outside the package. Its models multiply their input by stored factors."""
