"""Bring Keras 1's configurations and weights to Keras 2's form, which the handlers read."""
