"""Find the models in a folder, pair them with their weights, and convert each by itself."""
