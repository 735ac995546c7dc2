"""Lower a layer in each way that its files can be read, and ask only if the graphs differ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.equivalence import same_graph

Reading = TypeVar("Reading")


def lower_each(
    readings: Sequence[Reading],
    lower: Callable[[Reading, Log], list[Tensor]],
    ask: Callable[[list[Reading]], ModelError],
    log: Log,
    rules_out: Callable[[ModelError], bool] = lambda error: False,
    fullest: bool = False,
) -> list[tuple[Reading, list[Tensor]]]:
    """Return the readings that are not ruled out, with their results. `log` gets the first's notes.

    `ask` is given the first of them, and those that differ from it. A refusal that does not rule
    its reading out differs from any graph. If all are refused, the first refusal is raised.
    With `fullest`, a reading that gives fewer results than another is ruled out too.
    """
    if len(readings) == 1:
        return [(readings[0], lower(readings[0], log))]
    outcomes: list[tuple[Reading, list[Tensor] | ModelError, Log]] = []
    for reading in readings:
        notes = Log()
        try:
            outcomes.append((reading, lower(reading, notes), notes))
        except ModelError as error:
            outcomes.append((reading, error, notes))
    left = [x for x in outcomes if not (isinstance(x[1], ModelError) and rules_out(x[1]))]
    most = max((len(x[1]) for x in left if isinstance(x[1], list)), default=0)
    left = [x for x in left if not (fullest and isinstance(x[1], list) and len(x[1]) < most)]
    (first, results, notes), *others = left or outcomes
    log.extend(notes)
    if differing := [reading for reading, other, _ in others if not _agree(results, other)]:
        raise ask([first, *differing])
    if isinstance(results, ModelError):
        raise results
    return [(reading, found) for reading, found, _ in left if isinstance(found, list)]


def _agree(one: list[Tensor] | ModelError, other: list[Tensor] | ModelError) -> bool:
    if isinstance(one, ModelError) or isinstance(other, ModelError):
        return isinstance(one, ModelError) and isinstance(other, ModelError)
    return same_graph(one, other)
