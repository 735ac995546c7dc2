"""Samples: the real inputs that a user gives, and the test data that an export is saved with."""
