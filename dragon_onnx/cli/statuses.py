"""The command's exit statuses. A higher one is worse."""

from __future__ import annotations

from dragon_onnx.core.errors import Error, InternalError, ModelError, UsageError, VerificationError

FAILED, USAGE, REFUSED, UNVERIFIED, INTERNAL, INTERRUPTED = 1, 2, 3, 4, 5, 130
_STATUS = (
    (UsageError, USAGE),
    (ModelError, REFUSED),
    (VerificationError, UNVERIFIED),
    (InternalError, INTERNAL),
)


def status_of(error: Error) -> int:
    return next((n for kind, n in _STATUS if isinstance(error, kind)), FAILED)
