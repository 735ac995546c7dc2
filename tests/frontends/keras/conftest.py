"""Keras reads its backend when it is imported, so choose it first."""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")
# Each model runs once or twice, so compiling it is most of the time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
