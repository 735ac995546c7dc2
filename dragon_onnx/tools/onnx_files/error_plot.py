"""Draw the error along a net."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import UsageError, plain
from dragon_onnx.core.problems import Code
from dragon_onnx.core.tolerance import TOLERANCE
from dragon_onnx.formats import files
from dragon_onnx.tools.onnx_files.comparison import Comparison

MOST_LABELS = 60
LONGEST_LABEL = 32
PLOT_FILE = files.Kind("a plot", (".png", ".svg", ".pdf"))
FLOOR = 1e-9  # where an exact match is drawn, on the logarithmic axis


def new_figure(target: Path) -> Any:
    """Create the figure early, so that a plot that cannot be drawn fails before any work."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise UsageError(
            "a plot needs matplotlib",
            "Install the extra `plot`, or run: pip install matplotlib",
            code=Code.MISSING_PACKAGE,
        ) from None
    if target.suffix.lower() not in PLOT_FILE.suffixes:
        raise UsageError(f"the plot {target} must end in .png, .svg or .pdf")
    return Figure(figsize=(11, 5.5), layout="constrained")


def draw(figure: Any, comparison: Comparison, title: str, target: Path) -> None:
    layers = comparison.layers
    errors = [1.0 if layer.error is None else max(layer.error, FLOOR) for layer in layers]
    wrong = [position for position, layer in enumerate(layers) if not layer.agrees]
    axes = figure.subplots()
    axes.plot(errors, marker=".", color="tab:blue", label="error so far")
    if wrong:
        axes.plot(
            wrong,
            [errors[i] for i in wrong],
            "x",
            markersize=9,
            color="tab:red",
            label="differs by itself",
        )
    axes.axhline(TOLERANCE, linestyle="--", color="tab:gray", label="tolerance")
    ticks = range(0, len(layers), -(-len(layers) // MOST_LABELS))
    # Names come from the model, so `$` must not start a formula.
    labels = [plain(layers[position].layer)[-LONGEST_LABEL:] for position in ticks]
    axes.set_xticks(ticks, labels, rotation=90, fontsize=8, parse_math=False)
    axes.set(yscale="log", xlabel="layer", ylabel="largest error / largest value")
    axes.set_title(plain(title), parse_math=False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend()
    with files.replacing(target) as scratch:
        figure.savefig(scratch, format=target.suffix[1:].lower(), dpi=120)
