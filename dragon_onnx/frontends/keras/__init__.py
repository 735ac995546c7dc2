"""Keras models of every release, read from their files without Keras."""
