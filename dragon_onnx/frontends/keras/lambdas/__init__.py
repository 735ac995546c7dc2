"""Lambda layers, whose code is read and never run."""
