"""The user's own NumPy code, traced into operators: Python layers, and plugins."""
