"""A stand-in for Dragon 2019's `dragon.workspace`: load, run and save a graph without Dragon.

Where Dragon would abort the process, these functions raise an exception.
"""

from dragon_onnx.core.store import (
    CreateTensor,
    FeedTensor,
    FetchTensor,
    HasTensor,
    Workspace,
    get_default_workspace,
    reset_default_workspace,
)
from dragon_onnx.interop.dragon.workspace_calls import CreateGraph, Restore, RunGraph, Snapshot

__all__ = [
    "CreateGraph",
    "CreateTensor",
    "FeedTensor",
    "FetchTensor",
    "HasTensor",
    "Restore",
    "RunGraph",
    "Snapshot",
    "Workspace",
    "get_default_workspace",
    "reset_default_workspace",
]
