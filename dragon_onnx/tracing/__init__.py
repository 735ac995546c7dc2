"""Run NumPy code on stand-ins that record, as operators, what is done to them."""
