"""Trace NumPy code: run it on proxies that record what is done to them as operators."""
