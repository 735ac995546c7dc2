"""Live frameworks. Each hands the pipeline a model to read, and a check against its own run."""
