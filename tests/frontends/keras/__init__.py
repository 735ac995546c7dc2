"""Exports compared with what an installed Keras predicts."""
