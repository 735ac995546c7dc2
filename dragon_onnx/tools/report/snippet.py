"""A few lines of Python that run an export."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def snippet(file: str, result: Mapping[str, Any]) -> list[str]:
    """Names are written by `repr`, so that none can become code."""
    tried = ((result.get("verification") or {}).get("input_shapes") or [{}])[0]
    lines = [
        "import numpy as np",
        "import onnxruntime",
        "",
        f"session = onnxruntime.InferenceSession({file!r})",
        "inputs = {  # put your own data here",
    ]
    for name, tensor in result["inputs"].items():
        shape = tensor["shape"]
        known = tried.get(name) or ()
        # Where a dynamic axis has no size that is known to work, a batch has one item.
        others = known if len(known) == len(shape) else [1, *[64] * len(shape)]
        sizes = tuple(x if isinstance(x, int) else other for x, other in zip(shape, others))
        lines.append(f"    {name!r}: np.zeros({sizes}, {tensor['dtype']!r}),")
    return [*lines, "}", f"outputs = session.run({list(result['outputs'])!r}, inputs)"]
