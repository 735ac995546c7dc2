"""Search for the input shapes that a refused model accepts."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod

from dragon_onnx.core.problems import Code, Finding, as_text
from dragon_onnx.core.sizes import OpenShape
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.lowered import Lowered
from dragon_onnx.lowering.source import Request, ShapeClues, Source
from dragon_onnx.lowering.ssa import Program

OF_SHAPES = (Code.MISSING_SHAPE, Code.SHAPE_MISMATCH, Code.FIXED_SIZE, Code.INVALID_MODEL)

_COLOURS = 3
_COMMONEST_SIDE = 224
_USUAL_SIDES = (28, 32, 48, 64, 96, 112, 128, 160, 192, 224, 227, 256, 299, 320, 384, 448, 512)
_SIDES = range(1, 2048)
_NEAR = (1, -1, 2, -2, 3, -3, 4, -4)
_STRIDES = (16, 32, 64)  # of whole nets, which often need a multiple, or one more

Shapes = Mapping[str, OpenShape]


def with_shapes_that_fit(
    problems: Sequence[Finding], source: Source, request: Request, has_time: Callable[[], bool]
) -> list[Finding]:
    """Propose `--input` for the problems that other shapes mend, if such shapes are found."""
    # A problem of a later stage does not show in a lowering, and so would seem to be mended.
    own = lower(source, request).log.problems
    if not any(x.code in OF_SHAPES for x in own):
        return list(problems)
    search = _Search(source, request, own, has_time)
    if (found := search.run()) is None:
        return list(problems)
    shapes, lasting = found
    proposal = tuple(("--input", f"{k}={','.join(map(str, x))}") for k, x in shapes.items())
    flags = as_text(proposal)

    def advised(problem: Finding) -> Finding:
        if search.is_cut:
            hint = f"To start after the layer that prepares the data, pass {flags}, or your sizes."
            if problem.code is Code.UNSUPPORTED_LAYER:
                hint += " Or supply it with --plugin."
        elif problem.code is Code.MISSING_SHAPE:
            hint = f"Give the shape that the model was made for; it accepts {flags}."
        else:
            hint = f"The model accepts {flags}. {problem.hint or ''}".strip()
        return replace(problem, hint=hint, proposals=(proposal, *problem.proposals))

    return [x if x.identity in lasting else advised(x) for x in problems]


class _Search:
    def __init__(
        self,
        source: Source,
        request: Request,
        problems: Sequence[Finding],
        has_time: Callable[[], bool],
    ) -> None:
        self.source, self.request, self.has_time = source, request, has_time
        self.problems, self.is_cut = problems, False

    def run(self) -> tuple[Shapes, set[object]] | None:
        """Return the first shapes that fit, and the identities of the problems that remain."""
        lacks = any(x.code is Code.MISSING_SHAPE for x in self.problems)
        for shapes in self._for_missing() if lacks else self._for_misfit():
            if not self.has_time():
                break
            left = self._lower(shapes).log.problems
            if not any(x.code in (*OF_SHAPES, Code.ABOVE_LIMIT) for x in left):
                return shapes, {x.identity for x in left}
        return None

    def _lower(self, shapes: Shapes, outputs: Sequence[str] = ()) -> Lowered:
        request = replace(self.request, shapes={**self.request.shapes, **shapes})
        return lower(self.source, replace(request, outputs=outputs or request.outputs))

    def _clues(self, name: str) -> ShapeClues:
        return self.source.shape_clues(name) if self.source.shape_clues else ShapeClues()

    def _for_missing(self) -> Iterator[Shapes]:
        if not (clues := {name: self._clues(name) for name in self._unshaped()}):
            return
        first = next(iter(clues.values()))
        for batch in dict.fromkeys((1, first.batch)):
            for usual in (_COLOURS,) if first.channels else (_COLOURS, 1):
                starts = {name: (batch, x.channels or usual) for name, x in clues.items()}
                yield from self._squares(starts, first)
            if first.flat and len(clues) == 1:
                yield dict.fromkeys(clues, (batch, first.flat[1]))

    def _unshaped(self) -> list[str]:
        """Return the tensors to give shapes: the inputs, or what an unknown layer makes of them."""
        source, request = self.source, self.request
        given = {*request.samples, *request.constants, *(k for k, x in request.shapes.items() if x)}
        program = Program(source.steps)
        outputs = [program.current(name) for name in request.outputs or source.outputs]
        steps = program.needed(outputs, [x for k, x in program.written.items() if k in given])
        lacking = [
            name
            for name, x in source.inputs.items()
            if name not in given and (x.shape is None or 0 in x.shape)
        ]
        unknown = {x.origin for x in self.problems if x.code is Code.UNSUPPORTED_LAYER}
        preparing = [
            x
            for x in steps
            if x.step.origin in unknown and x.reads and set(x.step.reads) <= set(lacking)
        ]
        read = {name for x in steps if x not in preparing for name in x.step.reads}
        made = [name for x in preparing for name in x.step.writes if name in read]
        self.is_cut = bool(made)
        return [*made, *(name for name in lacking if name in read)]

    def _for_misfit(self) -> Iterator[Shapes]:
        """Vary the first image. Only a frontend with clues has images whose size is a choice."""
        if self.source.shape_clues is None or self.request.samples:
            return
        declared = {k: self.request.shapes.get(k) or x.shape for k, x in self.source.inputs.items()}
        for name, shape in declared.items():
            sizes = [size for size in shape or () if isinstance(size, int)]
            if len(sizes) == len(shape or ()) == 4:
                yield from self._around(name, *sizes)
                return

    def _around(self, name: str, batch: int, channels: int, *sides: int) -> Iterator[Shapes]:
        clues = self._clues(name)
        start = batch, clues.channels or channels
        if start[1] != channels:
            yield {name: (*start, *sides)}
        if clues.batch not in (1, batch):
            yield {name: (clues.batch, start[1], *sides)}
        if clues.flat:
            yield from self._squares({name: start}, clues)
            return
        near = [[side + step for side in sides] for step in _NEAR]
        near += [[-(-x // n) * n + more for x in sides] for more in (0, 1) for n in _STRIDES]
        yield from ({name: (*start, *other)} for other in near if min(other) > 0)

    def _squares(self, starts: Shapes, clues: ShapeClues) -> Iterator[Shapes]:
        """Yield square images, of a size that gives a dense layer as many values as it takes."""

        def at(side: int) -> Shapes:
            return {name: (*start, side, side) for name, start in starts.items()}

        yield at(_COMMONEST_SIDE)
        if clues.flat is None:
            yield from map(at, (_COMMONEST_SIDE + 1, 256, 257, 512, 513))
            return
        name, needed = clues.flat

        def is_enough(side: int) -> bool:
            if not self.has_time():
                return True
            lowered = self._lower(at(side), [name])
            if name not in lowered.tensors:
                return any(x.code is Code.ABOVE_LIMIT for x in lowered.log.problems)
            return prod(map(int, lowered.tensors[name].shape[1:])) >= needed

        least = _SIDES.start + bisect_left(_SIDES, True, key=is_enough)
        # Strides round, so several sizes may fit. A usual one is the likeliest.
        usual = [side for side in _USUAL_SIDES if side >= least][:2]
        yield from map(at, (*sorted(usual, key=lambda side: side % 32 > 0), least))
