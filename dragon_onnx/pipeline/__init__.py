"""The options, the result, and the one way from a source to a verified file."""
