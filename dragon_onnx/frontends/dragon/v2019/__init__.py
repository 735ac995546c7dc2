"""The operators of Dragon 2019, a module per family."""

from dragon_onnx.frontends.dragon import common  # noqa: F401
from dragon_onnx.frontends.dragon.v2019 import (  # noqa: F401
    arithmetic,
    arrays,
    normalization,
    reductions,
    regions,
    windows,
)
