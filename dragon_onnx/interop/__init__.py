"""Adapters for live frameworks. Each gives the pipeline a model and a cross-check."""
