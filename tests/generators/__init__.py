"""Random models, made in the real frameworks, converted, and compared with them."""
