"""Darknet: a cfg, and a file of bare floats."""
