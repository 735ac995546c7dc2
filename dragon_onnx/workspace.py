"""Dragon 2019's workspace, without Dragon. Where that one aborts the process, this one raises."""

from dragon_onnx.api.workspace_files import Restore, Snapshot
from dragon_onnx.api.workspace_graphs import CreateGraph, RunGraph
from dragon_onnx.store import (
    CreateTensor,
    FeedTensor,
    FetchTensor,
    HasTensor,
    Workspace,
    get_default_workspace,
    reset_default_workspace,
)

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
