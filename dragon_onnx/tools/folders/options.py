"""Which of `convert`'s options a folder takes. The command reads this, so it imports nothing."""

NAMING_TENSORS = ("inputs", "outputs", "dynamic_axes", "dtypes", "constants", "samples", "metric")
