"""Test cases: inputs to verify on, their reference results, and the tensors to compare."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from dragon_onnx.core import limits, random_inputs, reference
from dragon_onnx.core.errors import ModelError, VerificationError
from dragon_onnx.core.graph import Array, Graph, Node, Tensor, peak_of
from dragon_onnx.core.tolerance import nan_share
from dragon_onnx.verify.input_search import SEED, search, search_large

OTHER_SCALES = (1 / 16, 1 / 256, 1 / 4096, 8)


@dataclass
class TestCase:
    graph: Graph
    feeds: dict[Tensor, Array]
    expected: Mapping[Tensor, Array]

    def says_little(self) -> bool:
        """Whether an output holds NaN, or one value throughout."""
        values = [
            self.expected[tensor] for tensor in self.graph.outputs.values() if not tensor.constant
        ]
        return any(
            nan_share(x) or (x.size != 1 and (x.ravel() == x.ravel()[:1]).all()) for x in values
        )

    def of(self, tensors: Iterable[Tensor]) -> TestCase:
        """Return the test case with only the results of these tensors."""
        return TestCase(self.graph, self.feeds, {x: self.expected[x] for x in tensors})

    def rescaled(self) -> Iterator[TestCase]:
        """Yield copies with random inputs of other scales. The user's samples are kept."""
        drawn = [x for x in self.feeds if x.sample is None]
        for attempt in range(len(OTHER_SCALES)) if drawn else ():
            feeds = self.feeds | {x: _rescaled(x, self.feeds[x], attempt) for x in drawn}
            with suppress(ModelError):
                test_case = TestCase(self.graph, feeds, _run_within_float16(self.expected, feeds))
                if not any(map(nan_share, test_case.expected.values())):
                    yield test_case


def _rescaled(x: Tensor, values: Array, attempt: int) -> Array:
    if x.dtype.kind == "f" and x.sampler is None:
        return np.asarray(values * OTHER_SCALES[attempt], x.dtype)
    return random_inputs.draw(x, SEED + 1 + attempt)


def watched(graph: Graph, exported: Container[str]) -> list[Tensor]:
    """Return the outputs, and the tensors around operators that hide or amplify an error.

    A tensor that was optimised away is replaced by its nearest `exported` predecessors.
    """
    tensors: list[Tensor] = []
    ends = _only_rearranged_into(graph)
    for node in graph.nodes:
        if node.op.discrete or node.op.random:
            tensors += node.inputs + node.outputs
        elif node.op.saturates and node.outputs[0] in ends:
            tensors += node.inputs
    found = dict.fromkeys(graph.outputs.values())
    for tensor in tensors:
        if tensor not in found:
            found[tensor] = None
            if tensor.name not in exported and tensor.producer and not tensor.constant:
                tensors += tensor.producer.inputs
    needed = {x for node in graph.nodes if node.op.discrete for x in node.outputs}
    needed.update(graph.outputs.values())
    return [x for x in found if x.name in exported or x in needed]


def named_tensors(graph: Graph, names: Container[str]) -> list[Tensor]:
    """Return the outputs, and the tensors that have one of the names."""
    tensors = [*graph.inputs.values(), *(y for node in graph.nodes for y in node.outputs)]
    return [*graph.outputs.values(), *(x for x in tensors if x.name in names)]


def _only_rearranged_into(graph: Graph) -> set[Tensor]:
    """Return the tensors that reach an output, or a discrete operator, as they are."""
    ends = set(graph.outputs.values())
    for node in reversed(graph.nodes):
        if node.op.discrete or (node.op.moves_values and not ends.isdisjoint(node.outputs)):
            ends.update(node.inputs)
    return ends


def after_discrete_operators(graph: Graph) -> set[Tensor]:
    """Return the tensors that a near-tie can change entirely."""
    found: set[Tensor] = set()
    for node in graph.nodes:
        if node.op.discrete or not found.isdisjoint(node.inputs):
            found.update(y for y in node.outputs if not y.constant)
    return found


def random_tensors(graph: Graph) -> set[Tensor]:
    tainted: set[Tensor] = set()
    for node in graph.nodes:
        if node.op.random or not tainted.isdisjoint(node.inputs):
            tainted.update(node.outputs)
    return tainted


def random_outputs(graph: Graph) -> list[str]:
    tainted = random_tensors(graph)
    return [name for name, tensor in graph.outputs.items() if tensor in tainted]


def make_test_cases(
    graphs: Sequence[Graph], wanted: Callable[[Graph], list[Tensor]], once: bool = False
) -> list[TestCase]:
    """Run a model at each of its sizes, with both small and large values if the range is unknown.

    The first test case has the first size and the usual range. The others are dropped if the source
    gives no finite results for them. With `once`, large values get no run of their own, unless the
    usual ones say little or an operator needs them.
    """
    first, *others = graphs
    compared = {graph: wanted(graph) for graph in graphs}
    _check_memory(compared)
    runs = {graph: partial(reference.run, tensors) for graph, tensors in compared.items()}
    usual = search(first.inputs.values(), runs[first])
    test_cases = [TestCase(first, usual.feeds, usual.results)]
    _require_numbers(test_cases[0])
    if once and not (others or _needs_large_values(first) or test_cases[0].says_little()):
        return test_cases
    # Another size can bring the large values along, which saves a run.
    carrier = graphs[1] if others else first
    run = partial(_run_within_float16, compared[carrier])
    large = search_large(carrier.inputs.values(), run, usual)
    if large is not None:
        test_cases.append(TestCase(carrier, large.feeds, large.results))
    for graph in others[large is not None :]:
        with suppress(ModelError):
            attempt = search(graph.inputs.values(), runs[graph])
            test_cases.append(TestCase(graph, attempt.feeds, attempt.results))
    return test_cases


def _run_within_float16(
    wanted: Iterable[Tensor], feeds: dict[Tensor, Array]
) -> dict[Tensor, Array]:
    """Reject inputs that take a float16 tensor out of its range, where runtimes differ."""

    def supervise(node: Node, kernel: reference.Kernel, inputs: list[Array]) -> list[Array]:
        results = kernel(inputs)
        for y in results:
            if y.dtype == np.float16 and not node.outputs[0].constant:
                largest = np.abs(y).max(initial=0)
                overflows = np.isinf(y).any() and not any(np.isinf(x).any() for x in inputs)
                if overflows or 0 < largest < np.finfo(y.dtype).tiny:
                    raise ModelError("the inputs are out of float16's range")
        return results

    return reference.run(wanted, feeds, supervise)


def _needs_large_values(graph: Graph) -> bool:
    """Whether an operator is the user's code, or is tested alone only on special inputs."""
    nodes = (node for node in graph.nodes if not all(y.constant for y in node.outputs))
    return any(node.op.is_opaque or node.op.samplers(*node.inputs) for node in nodes)


def _check_memory(compared: Mapping[Graph, list[Tensor]]) -> None:
    """Check the memory limit: each test case holds its inputs and two sets of results."""
    kept = [
        sum(x.nbytes for x in (*graph.inputs.values(), *tensors, *tensors))
        for graph, tensors in compared.items()
    ]
    running = max(peak_of(graph.nodes, tensors) for graph, tensors in compared.items())
    for_large_values = kept[0] if len(kept) == 1 else 0
    limits.check_bytes(sum(kept) + for_large_values + running, "verifying the model")


def _require_numbers(test_case: TestCase) -> None:
    for name, tensor in test_case.graph.outputs.items():
        value = test_case.expected[tensor]
        if nan_share(value) == 1:
            raise VerificationError(
                f"nothing can be compared: the output {name!r} is NaN throughout, "
                f"which starts at {_first_nan(test_case, tensor)}",
                "Check the weights, or give a realistic input with --sample.",
            )


def _first_nan(test_case: TestCase, output: Tensor) -> str:
    culprits = []

    def supervise(node: Node, kernel: reference.Kernel, inputs: list[Array]) -> list[Array]:
        results = kernel(inputs)
        if any(map(nan_share, results)):
            culprits.append(str(node.origin))
        return results

    reference.run([output], test_case.feeds, supervise)
    return culprits[0] if culprits else "an input or a weight"
