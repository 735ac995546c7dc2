"""Find out whether a Python layer's result depends on its earlier calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, quoted
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.tracing.refusals import running_user_code
from dragon_onnx.usercode.real_runs import histories

# Makes the layer afresh and calls it on each list of inputs. It returns the last call's results,
# and the attributes as they were before that call.
Calls = Callable[[list[list[Array]]], tuple[list[Array], dict[str, Any]]]

_MOST_DEPTH = 6


def require_no_memory(call: Calls, inputs: Sequence[Tensor]) -> None:
    """Refuse a layer whose result depends on earlier calls. Unused attributes do no harm."""
    for history in histories(inputs):
        try:
            with running_user_code():
                (fresh, before), (later, after) = call(history[-1:]), call(history)
        except ModelError:
            continue  # these values do not suit the code, as indices may not
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(fresh, later)):
            changed = [name for name, value in after.items() if value != before.get(name)]
            raise ModelError(
                f"it keeps {quoted(changed) or 'values'} between calls, and its result depends on "
                "that, but an export has no memory",
                "Cut the model before it with --output. If every call of yours starts with a new "
                "net, pass --stateless.",
                code=Code.KEEPS_STATE,
            )
        return


def attributes_of(layer: Any) -> dict[str, Any]:
    """Describe whatever a layer can keep values in: itself, its class and its module."""
    method = getattr(layer, "forward", None) or getattr(layer, "run", None)
    places = (getattr(method, "__globals__", {}), vars(type(layer)), getattr(layer, "__dict__", {}))
    return {
        name: _described(value, _MOST_DEPTH)
        for place in places
        for name, value in place.items()
        if not name.startswith("__")
    }


def _described(value: Any, depth: int) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes()
    if value is None or isinstance(value, int | float | str | bytes):
        return repr(value)
    if depth == 0 or callable(value) or isinstance(value, type(np)):
        return None
    if not isinstance(value, Sequence | set):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).items()
    return [_described(item, depth - 1) for item in value]
