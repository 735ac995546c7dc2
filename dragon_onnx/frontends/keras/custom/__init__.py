"""The user's custom layers and functions, which run against stubs of Keras."""
