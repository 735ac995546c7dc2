"""Products over labelled axes, as transposes and one matrix product."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod

from dragon_onnx.core.graph import Tensor
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import reshape, transpose

Labels = Sequence[Hashable]


def contract(a: Tensor, of_a: Labels, b: Tensor, of_b: Labels, wanted: Labels) -> Tensor:
    """Multiply, and sum over the axes that are not wanted."""
    a, of_a = _summed(a, of_a, [*of_b, *wanted])
    b, of_b = _summed(b, of_b, [*of_a, *wanted])
    shared = [label for label in wanted if label in of_a and label in of_b]
    inner = [label for label in of_a if label not in wanted]
    rows = [label for label in of_a if label not in of_b]
    columns = [label for label in of_b if label not in of_a]
    # Without shared axes b is one matrix, so a's own axes need not be merged.
    row_groups = [rows] if shared or not rows else [[label] for label in rows]
    stacked = [[label] for label in shared]
    y = MatMul()(
        _grouped(a, of_a, [*stacked, *row_groups, inner]),
        _grouped(b, of_b, [*stacked, inner, columns]),
    )
    sizes = {**dict(zip(of_b, b.shape)), **dict(zip(of_a, a.shape))}
    y = reshape(y, (*y.shape[: len(shared)], *(sizes[label] for label in rows + columns)))
    return transpose(y, map([*shared, *rows, *columns].index, wanted))


def _summed(x: Tensor, labels: Labels, needed: Labels) -> tuple[Tensor, Labels]:
    require(len(set(labels)) == len(labels) == x.rank, "its equation does not name each axis once")
    spare = [axis for axis, label in enumerate(labels) if label not in needed]
    return reduce("Sum", x, spare), [label for label in labels if label in needed]


def _grouped(x: Tensor, labels: Labels, groups: list[list[Hashable]]) -> Tensor:
    sizes = dict(zip(labels, x.shape))
    ordered = transpose(x, (labels.index(label) for group in groups for label in group))
    return reshape(ordered, (prod(sizes[label] for label in group) for group in groups))


def parse(equation: str, ranks: Sequence[int | None]) -> list[list[Hashable]]:
    """Return the labels of each operand, and of the result. None is a rank that has no "..."."""
    operands, arrow, result = equation.replace(" ", "").partition("->")
    terms = operands.split(",")
    require(len(terms) == len(ranks), f"its equation {equation!r} is not for {len(ranks)} inputs")
    if not arrow:
        once = sorted(c for c in operands if c.isalpha() and operands.count(c) == 1)
        result = ("..." if "..." in operands else "") + "".join(once)
    elided = [
        (rank or 0) - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks)
    ]

    def labels(term: str, count: int) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *range(-count if dots else 0, 0), *after]

    return list(map(labels, [*terms, result], [*elided, max(elided)]))


def einsum(equation: str, *operands: Tensor) -> Tensor:
    *terms, wanted = parse(equation, [x.rank for x in operands])
    y, have = _summed(operands[0], terms[0], [x for t in (*terms[1:], wanted) for x in t])
    for position in range(1, len(operands)):
        later = [label for term in (wanted, *terms[position + 1 :]) for label in term]
        kept = [x for x in dict.fromkeys(later) if x in have or x in terms[position]]
        y, have = contract(y, have, operands[position], terms[position], kept), kept
    return transpose(y, map(have.index, wanted))
