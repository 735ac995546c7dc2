"""Read the configuration and the variables from each of Keras's files."""
