"""The operators of Dragon 0.3.0, a module per family."""
