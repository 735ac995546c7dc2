"""Rules for NumPy's functions, a module per family."""

from dragon_onnx.tracing.functions import creation, joining, reductions, shapes, values  # noqa: F401
from dragon_onnx.tracing.functions.table import RULES, VALUE_DEPENDENT

__all__ = ["RULES", "VALUE_DEPENDENT"]
