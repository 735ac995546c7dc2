"""The operators of Dragon 0.3.0, a module per family."""

from dragon_onnx.frontends.dragon import common  # noqa: F401
from dragon_onnx.frontends.dragon.v030 import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    normalization,
    reductions,
    resampling,
    sampling,
    shapes,
    windows,
)
