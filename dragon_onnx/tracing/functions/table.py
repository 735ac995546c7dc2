"""The rules by function. Each takes the result's type, and then NumPy's own parameters.

An argument that a rule lacks is refused. NumPy has already accepted the call, on the shadows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
VALUE_DEPENDENT = (np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.compress, np.extract)


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, function))
        return function

    return register
