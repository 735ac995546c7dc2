"""Lambda layers and custom objects."""
