"""Tell which release of Keras made a model, and upgrade the files of old ones."""
