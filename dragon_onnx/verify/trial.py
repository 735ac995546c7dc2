"""One input to verify on, the native run's answer to it, and what is worth comparing."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from dragon_onnx import native, samples
from dragon_onnx.errors import ModelError, VerificationError
from dragon_onnx.graph import Array, Graph, Node, Tensor

SEED = 1  # not the seed that lowering traced with


@dataclass
class Trial:
    graph: Graph
    feeds: dict[Tensor, Array]
    expected: dict[Tensor, Array]
    idle: list[Node]  # discrete operators that had nothing to do, such as finding no boxes

    def says_little(self) -> bool:
        """Whether an output holds NaN, or one value throughout."""
        values = [
            self.expected[tensor] for tensor in self.graph.outputs.values() if not tensor.constant
        ]
        return any(
            _has_nan(x) or (x.size != 1 and (x.ravel() == x.ravel()[:1]).all()) for x in values
        )


def watched(graph: Graph, exported: Container[str]) -> list[Tensor]:
    """Return the outputs, and the tensors around operators that hide or amplify an error.

    For one that was optimised away, the nearest ones before it that were `exported` stand in.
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


def _only_rearranged_into(graph: Graph) -> set[Tensor]:
    """Return the tensors that reach an output, or a discrete operator, as they are."""
    ends = set(graph.outputs.values())
    for node in reversed(graph.nodes):
        if node.op.discrete or (node.op.moves_values and not ends.isdisjoint(node.outputs)):
            ends.update(node.inputs)
    return ends


def random_outputs(graph: Graph) -> list[str]:
    tainted: set[Tensor] = set()
    for node in graph.nodes:
        if node.op.random or not tainted.isdisjoint(node.inputs):
            tainted.update(node.outputs)
    return [name for name, tensor in graph.outputs.items() if tensor in tainted]


def make_trial(graph: Graph, exported: Container[str] = ()) -> Trial:
    """Run on the first kind of random input that gives no NaN, or else the least."""
    wanted = watched(graph, exported)
    attempts, failures = [], []
    for spread in samples.SPREADS:
        feeds = {tensor: samples.draw(tensor, SEED, spread) for tensor in graph.inputs.values()}
        try:
            expected = native.run(wanted, feeds)
        except ModelError as error:
            failures.append(error)
            continue
        attempts.append(Trial(graph, feeds, expected, _idle(graph, expected)))
        if not any(map(_has_nan, expected.values())) or all(x.sample is not None for x in feeds):
            break
    if not attempts:
        raise failures[0]
    trial = min(
        attempts, key=lambda t: sum(np.isnan(x).mean() for x in t.expected.values() if x.size)
    )
    _require_numbers(trial)
    return trial


def _idle(graph: Graph, expected: dict[Tensor, Array]) -> list[Node]:
    discrete = (node for node in graph.nodes if node.op.discrete and not node.outputs[0].constant)
    return [node for node in discrete if node.op.is_idle(*(expected[x] for x in node.outputs))]


def _has_nan(x: Array) -> bool:
    return x.dtype.kind == "f" and bool(np.isnan(x).any())


def _require_numbers(trial: Trial) -> None:
    for name, tensor in trial.graph.outputs.items():
        value = trial.expected[tensor]
        if _has_nan(value) and np.isnan(value).all():
            raise VerificationError(
                f"nothing can be compared: the output {name!r} is NaN throughout, "
                f"which starts at {_first_nan(trial, tensor)}",
                "Check the weights, or give a realistic input with --sample.",
            )


def _first_nan(trial: Trial, output: Tensor) -> str:
    culprits = []

    def supervise(node: Node, kernel: native.Kernel, inputs: list[Array]) -> list[Array]:
        results = kernel(inputs)
        if any(map(_has_nan, results)):
            culprits.append(str(node.origin))
        return results

    native.run([output], trial.feeds, supervise)
    return culprits[0] if culprits else "an input or a weight"
