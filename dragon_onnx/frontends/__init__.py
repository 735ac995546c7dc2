"""Frontends read a source format into steps; `lowering` turns the needed steps into a graph."""
