"""Lay out the chart of error by layer. Positions are percentages, so it fits any width."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, log10
from typing import Any

from dragon_onnx.core.tolerance import TOLERANCE
from dragon_onnx.tools.onnx_files.error_plot import FLOOR

MOST_TICKS = 6
MOST_DOTS = 150


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    layer: Mapping[str, Any]


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    dots: list[Point]  # those that are marked
    ticks: list[tuple[float, str]]
    tolerance: float


def chart_of(layers: Sequence[Mapping[str, Any]], tolerance: float | None) -> Chart:
    """Chart a comparison's layers, on a logarithmic axis whose foot is an exact match."""
    tolerance = TOLERANCE if tolerance is None else max(tolerance, FLOOR)
    errors = [1.0 if x["error"] is None else max(x["error"], FLOOR) for x in layers]
    lowest, highest = round(log10(FLOOR)), ceil(log10(max(*errors, 10 * tolerance)) - 1e-9)

    def height(power: float) -> float:
        return round(100 * (highest - power) / (highest - lowest), 2)

    points = [
        Point(round(100 * (position + 0.5) / len(layers), 2), height(log10(error)), layer)
        for position, (layer, error) in enumerate(zip(layers, errors))
    ]
    powers = range(lowest, highest + 1, ceil((highest - lowest + 1) / MOST_TICKS))
    return Chart(
        points,
        [x for x in points if len(points) <= MOST_DOTS or not x.layer["agrees"]],
        [(height(power), f"1e{power}") for power in powers],
        height(log10(tolerance)),
    )
