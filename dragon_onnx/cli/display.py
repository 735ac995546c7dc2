"""Tables and the progress bar, drawn by rich, which is imported only when one is needed."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from typing import Any

from dragon_onnx.core import progress
from dragon_onnx.core.errors import plain
from dragon_onnx.core.limits import show_bytes

_UNLIMITED = 1 << 20  # columns; a program that reads the table wants each row on one line


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Lay out a header and its rows. The columns in `right` are aligned as numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    style = box.SIMPLE_HEAD if is_terminal else None
    drawn = Table(box=style, pad_edge=False, show_edge=False)
    for position, title in enumerate(rows[0]):
        drawn.add_column(title, justify="right" if position in right else "left", overflow="fold")
    for row in rows[1:]:
        drawn.add_row(*(Text(plain(cell)) for cell in row))  # Text, so that no name is markup
    console = (
        Console()
        if is_terminal
        else Console(file=io.StringIO(), width=_UNLIMITED, color_system=None)
    )
    with console.capture() as capture:
        console.print(drawn)
    return "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())


class ProgressBar:
    """A transient line on standard error that shows the current stage and its progress."""

    def __init__(self) -> None:
        self._bar: Any = None

    def start_stage(self, stage: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        if self._bar is None:
            texts = (
                TextColumn(x, markup=False) for x in ("{task.description}", "{task.fields[count]}")
            )
            columns = next(texts), BarColumn(), next(texts)
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.start()
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._bar.add_task(plain(stage), total=None, count="")

    def show(self, done: int, total: int, unit: str) -> None:
        count = (
            f"{show_bytes(done)} of {show_bytes(total)}"
            if unit == progress.BYTES
            else f"{done} of {total} {unit}"
        )
        for task in self._bar.task_ids if self._bar else ():
            self._bar.update(task, completed=done, total=total, count=count)

    def stop(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
