"""Rules for NumPy's functions, a module per family."""

from dragon_onnx.tracing.functions import (  # noqa: F401
    creation,
    joining,
    products,
    reductions,
    shapes,
    values,
)
from dragon_onnx.tracing.functions.table import RULES, VALUE_DEPENDENT

__all__ = ["RULES", "VALUE_DEPENDENT"]
