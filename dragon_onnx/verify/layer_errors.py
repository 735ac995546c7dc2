"""Measure a file's error at every layer that it shares with the reference run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from math import inf, isfinite

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.tolerance import error_of, nan_share, tolerance_for
from dragon_onnx.export.tensor_map import MappedValue
from dragon_onnx.verify.compare import least_scale_of, replay
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME
from dragon_onnx.verify.session import Session
from dragon_onnx.verify.test_case import TestCase, after_discrete_operators, random_tensors


@dataclass(frozen=True)
class LayerError:
    """The error of one layer's result in an ONNX file. It is a measurement, not an exception.

    Attributes:
        layer: The layer's name in the source model.
        type: The layer's type.
        tensor: The result's name in the ONNX file.
        error: The largest difference, as a fraction of the reference's largest value. It includes
            the errors of earlier layers. None if the shapes differ, or only one side is finite.
        agrees: Whether the layer is right, given the file's own values for the tensors before it.
        runtime: The runtime in which the error was largest.
    """

    layer: str
    type: str
    tensor: str
    error: float | None
    agrees: bool
    runtime: str = DEFAULT_RUNTIME.name


def layer_errors(
    sessions: Sequence[Session],
    test_cases: Iterable[TestCase],
    probed: Collection[str],
    tolerance: float | None = None,
) -> list[LayerError]:
    """Return each layer's worst error over all test cases and runtimes."""
    worst: dict[str, LayerError] = {}
    with ExitStack() as stack:
        for session in sessions:
            stack.enter_context(closing(session))
        for test_case in test_cases:
            for session in sessions:
                for row in _rows(test_case, session.run(test_case, probed), tolerance):
                    rows = worst.get(row.tensor), replace(row, runtime=session.runtime.name)
                    worst[row.tensor] = max(filter(None, rows), key=badness)
    return list(worst.values())


def badness(row: LayerError) -> tuple[bool, float]:
    return not row.agrees, inf if row.error is None else row.error


def _rows(
    test_case: TestCase, found: Mapping[Tensor, MappedValue], tolerance: float | None
) -> Iterator[LayerError]:
    expected, random = test_case.expected, random_tensors(test_case.graph)
    first: dict[str, Tensor] = {}  # a layer that changes nothing shares the tensor before it
    for x in sorted(found, key=lambda x: x.producer.order if x.producer else -1):
        if x in expected and x not in random and expected[x].size and nan_share(expected[x]) < 1:
            first.setdefault(found[x].name, x)
    actual = {x: found[x].value for x in first.values()}
    errors = {x: error_of(expected[x], actual[x], least_scale_of(x)) for x in actual}
    is_close = all(error <= tolerance_for(x.dtype) for x, error in errors.items())
    differences = {} if is_close else replay(list(actual), test_case.feeds, actual)
    selected = after_discrete_operators(test_case.graph) & differences.keys()
    for tensor, error in errors.items():
        origin = tensor.producer and tensor.producer.origin
        layer, kind = (origin.name, origin.type) if origin else (tensor.name, "Input")
        agrees = tensor not in differences or differences[tensor].agrees
        if tolerance is not None:
            # After a selection, a near-tie that broke the other way would exceed any tolerance.
            own = differences[tensor].error if tensor in selected else error
            agrees = min(error, own) <= tolerance
        yield LayerError(
            layer, kind, found[tensor].name, error if isfinite(error) else None, agrees
        )
