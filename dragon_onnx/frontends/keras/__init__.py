"""Keras 2 and 3 models, read from their files without Keras."""
