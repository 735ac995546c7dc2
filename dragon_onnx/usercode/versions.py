"""Decide whether a layer is Python 2 or 3, by running it both ways if its source is ambiguous."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dragon_onnx.core.errors import ModelError, question
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.tolerance import differ
from dragon_onnx.lowering.options import CodeOptions
from dragon_onnx.tracing.refusals import running_user_code
from dragon_onnx.usercode.python2 import DICT_ORDER, Python
from dragon_onnx.usercode.real_runs import histories

Run = Callable[[Python, list[Array]], list[Array]]  # of a new layer, on real arrays

# Between them, these move every item of a dict to another place.
_OTHER_ORDERS = (lambda keys: keys[::-1], lambda keys: keys[1:] + keys[:1])


def python_of(run: Run, inputs: Sequence[Tensor], options: CodeOptions) -> Python:
    """Return the layer's Python. If it runs in neither, return the one whose error to report."""
    new = Python(3, is_certain=options.python3, has_numpy1=True)
    old = Python(2, is_certain=options.python2)
    failure = None
    for *_, arrays in histories(inputs):
        in_new = None if old.is_certain else _attempt(run, new, arrays)
        in_old = None if new.is_certain else _attempt(run, old, arrays)
        if (
            isinstance(in_new, ModelError)
            and in_new.problems[0].code == Code.AMBIGUOUS
            and not old.is_certain
        ):
            raise in_new  # Python 3 was not tried to the end, so it is not ruled out
        if isinstance(in_old, list):
            is_by_chance = _depends_on_order(run, old, arrays, in_old)
            if isinstance(in_new, list):
                if _differ(in_new, in_old):
                    raise ambiguity(_changed_rules(new.warnings))
                if is_by_chance:
                    raise ambiguity(DICT_ORDER)
                return new
            if is_by_chance:
                raise ModelError(
                    "its result depends on the order of a dict, which Python 2 left to chance",
                    "Put that loop into the order that the model was trained with.",
                    Code.AMBIGUOUS,
                )
            return old
        code = None if in_old is None else in_old.problems[0].code
        if in_old is not None and code in (Code.MISSING_PACKAGE, Code.AMBIGUOUS):
            # Python 2 was not tried to the end, so it is not ruled out.
            if not isinstance(in_new, list) or (new.warnings and code == Code.MISSING_PACKAGE):
                raise in_old
            if code == Code.AMBIGUOUS:
                raise ambiguity(_changed_rules(old.warnings - {DICT_ORDER}))
            return new
        if isinstance(in_new, list):
            new.is_certain = True
            return new
        failure = in_new
    is_old = old.is_certain or (not new.is_certain and _is_python2s(failure))
    return old if is_old else new


def ambiguity(warning: str) -> ModelError:
    return question(
        f"its code is valid in Python 2 and in 3, and {warning}, which gives other results in each",
        "Say which it was written for: --python2 or --python3. Code of Caffe's time is mostly 2.",
        [{"python2": True}, {"python3": True}],
    )


def _changed_rules(warnings: set[str]) -> str:
    return " and ".join(sorted(warnings)) or "uses a rule that changed"


def _attempt(run: Run, python: Python, arrays: list[Array]) -> list[Array] | ModelError:
    try:
        with running_user_code():
            return run(python, arrays)
    except ModelError as error:
        return error


def _differ(first: list[Array], second: list[Array]) -> bool:
    return any(map(differ, first, second))


def _depends_on_order(run: Run, old: Python, arrays: list[Array], results: list[Array]) -> bool:
    others = (_attempt(run, Python(2, order), arrays) for order in _OTHER_ORDERS)
    return DICT_ORDER in old.warnings and any(
        not isinstance(other, list) or _differ(results, other) for other in others
    )


def _is_python2s(failure: ModelError | list[Array] | None) -> bool:
    cause = getattr(failure, "__cause__", None)
    old_names = ("xrange", "unicode", "long", "basestring", "cPickle", "iteritems", "has_key")
    return isinstance(cause, SyntaxError) or getattr(cause, "name", None) in old_names
