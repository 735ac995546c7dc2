"""Weights that are in a workspace: ours, or a real Dragon's of either generation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.store import Workspace


def is_dragon030_workspace(value: Any) -> bool:
    return hasattr(value, "get_tensor")


def is_workspace(value: Any) -> bool:
    return is_dragon030_workspace(value) or hasattr(value, "FetchTensor")


class WorkspaceWeights(Mapping[str, Array]):
    """The tensors of several workspaces. The first workspace with a value for a name wins.

    A real Dragon cannot list its names, so only ours are among the keys.
    """

    def __init__(self, *workspaces: Any) -> None:
        self.workspaces = [workspace for workspace in workspaces if workspace is not None]
        self._fetched: dict[str, Array | None] = {}
        for workspace in self.workspaces:
            if not is_workspace(workspace):
                raise UsageError(f"expected a workspace, not {type(workspace).__name__}")

    def __getitem__(self, name: str) -> Array:
        if name not in self._fetched:
            found = (_fetch(workspace, name) for workspace in self.workspaces)
            self._fetched[name] = next((array for array in found if array is not None), None)
        if (array := self._fetched[name]) is None:
            raise KeyError(name)
        return array

    def __iter__(self) -> Iterator[str]:
        ours = (workspace for workspace in self.workspaces if isinstance(workspace, Workspace))
        return iter({name: None for space in ours for name in space._arrays if name in self})

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _fetch(workspace: Any, name: str) -> Array | None:
    if isinstance(workspace, Workspace):
        return workspace._get(name)
    if not is_dragon030_workspace(workspace):
        return workspace.FetchTensor(name) if workspace.HasTensor(name) else None
    tensor = workspace.get_tensor(name)
    # ToNumpy aborts the process if the tensor has no data.
    if tensor is None or tensor.size == 0 or tensor.dtype == "unknown":
        return None
    return tensor.ToNumpy(False)
