"""Dragon 2019's workspace, without Dragon. Where Dragon aborts the process, this raises."""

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
