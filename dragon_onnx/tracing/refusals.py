"""Say what cannot be traced, and where in the user's code."""

from __future__ import annotations

import contextlib
import os
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import dropwhile
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from dragon_onnx.core.errors import InternalError, ModelError, internal
from dragon_onnx.core.problems import Code

WAYS_OUT = (
    "Fix the input that it depends on with --constant, cut the model before it with --output, "
    "or supply it with --plugin."
)
_NOT_THE_USERS = tuple(
    f"{Path(file).parent}{os.sep}" for file in (Path(__file__).parent, np.__file__)
)
_PLUMBING = ("<frozen", "<__array_function__", contextlib.__file__)
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# NumPy 2 writes a scalar as "np.float32(1.5)".
_AS_NUMPY1: dict[str, Any] = {} if np.__version__.startswith("1.") else {"legacy": "1.25"}


class Untraceable(ModelError):
    """Code cannot be traced. With `needs_proxies`, a retry with all arrays wrapped may succeed."""

    needs_proxies = False
    _usual_code = Code.UNTRACEABLE


_raised: ContextVar[list[Untraceable] | None] = ContextVar("refusals", default=None)


def refuse(what: str, *, needs_proxies: bool = False, at: str = "") -> NoReturn:
    error = Untraceable(f"it cannot be traced: {what}{at or here()}", WAYS_OUT)
    error.needs_proxies = needs_proxies
    if (raised := _raised.get()) is not None:
        raised.append(error)
    raise error


def here() -> str:
    return place(traceback.extract_stack())


def place(stack: traceback.StackSummary) -> str:
    """Name the innermost line that is the user's, rather than ours or an installed package's."""
    called = list(dropwhile(lambda frame: not frame.filename.startswith(_NOT_THE_USERS), stack))
    frames = [f for f in called if not f.filename.startswith((*_NOT_THE_USERS, *_PLUMBING))]
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)] or frames
    return f", at {own[-1].filename}, line {own[-1].lineno}: {own[-1].line}" if own else ""


@contextmanager
def running_user_code() -> Iterator[None]:
    """Raise the first refusal even if the code caught it, and report the code's own errors."""
    raised: list[Untraceable] = []
    token = _raised.set(raised)
    try:
        with np.errstate(all="ignore"), np.printoptions(**_AS_NUMPY1):
            yield
    except (Exception, SystemExit) as error:
        if raised:
            raise raised[0] from None
        if isinstance(error, ModelError | InternalError):
            raise
        stack = traceback.extract_tb(error.__traceback__)
        if isinstance(error, NameError) and stack[-1].filename.startswith(_NOT_THE_USERS[0]):
            raise internal(error) from error
        where = place(stack)
        raise ModelError(
            f"its code raised {type(error).__name__}: {error}{where}",
            code=Code.CODE_FAILED,
        ) from error
    finally:
        _raised.reset(token)
    if raised:
        raise raised[0]
