"""Verify each distinct operator individually, on values that cover its whole range.

In the model it may see only a narrow range, and what follows it may hide its errors.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dragon_onnx.core import random_inputs, reference
from dragon_onnx.core.errors import ModelError, VerificationError, located
from dragon_onnx.core.graph import Array, Graph, Node, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape
from dragon_onnx.export import writer
from dragon_onnx.export.assemble import assemble
from dragon_onnx.export.translate import Translation
from dragon_onnx.ops.elementwise import Elementwise
from dragon_onnx.ops.pooling import MaxPool
from dragon_onnx.verify.compare import Difference, follow, judge
from dragon_onnx.verify.operator_cases import MOST_VALUES, OperatorCase, operator_cases_of
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes import Runtime

FAULT_HINT = (
    "This is a fault in dragon-onnx, a plugin's translator or the runtime. "
    "Try --no-optimize or another --opset."
)
LEAST_SCALE = 1e-2  # so that a millionth is never an error

# The first ones tell the most: a large instance gets only those.
_DRAWS: dict[str, Callable[[np.random.Generator, Shape], Array]] = {
    "from -8 to 8": lambda rng, shape: rng.uniform(-8, 8, shape),
    "from -300 to 300": lambda rng, shape: rng.uniform(-300, 300, shape),
    "from -1 to 1": lambda rng, shape: rng.uniform(-1, 1, shape),
    "from 0 to 3": lambda rng, shape: rng.uniform(0.01, 3, shape),
    "from -0.01 to 0.01": lambda rng, shape: rng.uniform(-0.01, 0.01, shape),
    "with ties and zeros": lambda rng, shape: rng.integers(-5, 6, shape) / 2,
}
# Not for our operators that add up: a runtime's running sum would lose the small values' digits.
_MIXED = {"of all magnitudes": lambda rng, shape: np.sinh(rng.uniform(-14, 14, shape)) / 64}
# Of mixed values, a window's largest is hardly ever negative.
_NEGATIVE = {"from -300 to 0": lambda rng, shape: rng.uniform(-300, 0, shape)}
# Only for tests and comparisons: elsewhere, runtimes differ in how they pass these on.
_NOT_FINITE = {
    "that are not all finite": lambda rng, shape: rng.choice([-np.inf, 0, np.inf, np.nan], shape)
}
_DRAWS_IF_LARGE = 2


@dataclass(frozen=True)
class _Round:
    title: str
    feeds: dict[Tensor, Array]
    expected: dict[Tensor, Array]


Work = list[tuple[OperatorCase, list[_Round]]]
Translate = Callable[[Graph], Translation]  # as the export was: its opset, and its targets' forms


def operator_tests(graph: Graph) -> Work:
    """Return each distinct operator, with its inputs and its kernel's results."""
    return [(x, rounds) for x in operator_cases_of(graph) if (rounds := _rounds(x))]


def verify_operators(work: Work, translate: Translate, runtimes: Sequence[Runtime]) -> None:
    """Raise VerificationError unless every operator agrees."""
    for runtime in runtimes if work else ():
        try:
            results = _run(work, translate, runtime)
        except VerificationError:  # all share one model, so find the one that does not run
            results = [_run_blaming(job, translate, runtime) for job in work]
        for (instance, rounds), actual in zip(work, results):
            _require_agreement(instance.node, rounds, actual, runtime)


def _rounds(instance: OperatorCase) -> list[_Round]:
    """Return the inputs that the operator takes, with its kernel's results."""
    node, rounds = instance.node, []
    draws = _DRAWS | _MIXED if isinstance(node.op, Elementwise) or node.op.is_opaque else _DRAWS
    if isinstance(node.op, MaxPool):
        draws = draws | _NEGATIVE
    if all(y.dtype.kind == "b" for y in node.outputs) and instance.inputs[0].dtype.kind == "f":
        draws = draws | _NOT_FINITE
    most = len(draws) if instance.values <= 4 * MOST_VALUES else _DRAWS_IF_LARGE
    for seed, (title, draw) in enumerate(draws.items()):
        rng = np.random.default_rng(seed)
        feeds = {
            x: random_inputs.draw(x, seed)
            if x.sampler or x.sample is not None
            else _typed(draw(rng, tuple(map(int, x.shape))), x)
            for x in instance.inputs
        }
        if node.op.is_defined_for(*(feeds.get(x, x.array) for x in node.inputs)):
            try:
                rounds.append(_Round(title, feeds, reference.run(node.outputs, feeds)))
            except ModelError:
                continue  # such as an integer divided by zero
        if len(rounds) == most:
            break
    return rounds


def _typed(values: Array, x: Tensor) -> Array:
    if x.dtype.kind == "f":
        return np.asarray(values, x.dtype)
    if x.dtype.kind == "b":
        return np.asarray(values > 0)
    whole = np.fmod(np.ceil(np.nan_to_num(values, posinf=0, neginf=0)), np.iinfo(x.dtype).max)
    return np.asarray(np.abs(whole) if x.dtype.kind == "u" else whole, x.dtype)


def _run(work: Work, translate: Translate, runtime: Runtime) -> list[list[dict[Tensor, Array]]]:
    """Return each instance's results, round by round."""
    inputs = {x.name: x for instance, _ in work for x in instance.inputs}
    results = [y for instance, _ in work for y in instance.node.outputs]
    names = {y: f"result{position}" for position, y in enumerate(results)}
    graph = Graph("operators", inputs, {name: y for y, name in names.items()})
    assembly = assemble(translate(graph))
    with tempfile.TemporaryDirectory(prefix="dragon-onnx-") as folder:
        writer.write_model(assembly, path := Path(folder, "operators.onnx"))
        with runtime.opened(ProbedModel(path)) as run:
            runs = [
                run(
                    {
                        x.name: v
                        for _, rounds in work
                        for x, v in rounds[n % len(rounds)].feeds.items()
                    }
                )
                for n in range(max(len(rounds) for _, rounds in work))
            ]
    return [
        [{y: values[names[y]] for y in instance.node.outputs} for values in runs]
        for instance, _ in work
    ]


def _run_blaming(
    job: tuple[OperatorCase, list[_Round]], translate: Translate, runtime: Runtime
) -> list[dict[Tensor, Array]]:
    try:
        return _run([job], translate, runtime)[0]
    except VerificationError as error:
        blamed = VerificationError(
            f"verification failed: {job[0].node.origin} does not run by itself: {error.args[0]}",
            FAULT_HINT,
            code=Code.RUNTIME_FAILED,
        )
        raise located(blamed, origin=job[0].node.origin) from error


def _require_agreement(
    node: Node, rounds: list[_Round], results: list[dict[Tensor, Array]], runtime: Runtime
) -> None:
    """Raise on a mismatch. A round dominated by rounding is skipped if another one agrees."""
    found = [(one, _first_difference(node, one, actual)) for one, actual in zip(rounds, results)]
    any_agrees = any(first is None for _, first in found)
    for one, first in found:
        if first is not None and not (any_agrees and first[1].ill_conditioned):
            error = VerificationError(
                f"verification failed: the first to differ is {node.origin}. By itself in "
                f"{runtime.name}, on values {one.title}, its result {first[0].name!r} differs "
                f"{first[1].how()}",
                FAULT_HINT,
            )
            raise located(error, origin=node.origin)


def _first_difference(
    node: Node, one: _Round, actual: dict[Tensor, Array]
) -> tuple[Tensor, Difference] | None:
    jittered: dict[Tensor, Array] = {}
    for y, whole in one.expected.items():
        for expected in _parts_to_compare(whole, one.feeds if node.op.is_opaque else {}):
            if judge(expected, actual[y], LEAST_SCALE).agrees:
                continue
            jittered = jittered or follow(node.outputs, one.feeds, actual, np.random.default_rng(0))
            if not (difference := judge(expected, actual[y], LEAST_SCALE, jittered[y])).agrees:
                return y, difference
    return None


def _parts_to_compare(result: Array, feeds: dict[Tensor, Array]) -> Iterator[Array]:
    """Yield the parts of a result to compare: first, all but NaN and values near overflow.

    Then the same without values far larger than the inputs: a plugin may mix large and small ones.
    """
    if result.dtype.kind != "f":
        yield result
        return
    limits = [float(np.finfo(result.dtype).max) ** 0.5 * 100]
    limits += [max(float(np.abs(x).max(initial=1)) for x in feeds.values())] if feeds else []
    for limit in limits:
        yield np.where(np.abs(result) <= limit, result, result.dtype.type(np.nan))
