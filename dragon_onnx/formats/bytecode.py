"""Decode a marshalled function of Python 2.7, or of 3.5 to 3.15. Nothing of it is run.

The bytes do not say which Python wrote them. So they are decoded as each version, and all valid
decodings must agree.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.instructions import Instruction, Raw, Translator
from dragon_onnx.formats.marshalled import CodeObject, Malformed, Version, above_limit, read_code
from dragon_onnx.formats.opcodes import VERSIONS, opcodes_of

MOST_INSTRUCTIONS = 1 << 13
_MOST_REPAIRS = 1 << 18  # bytes that are read again in search of a lost backslash
_STAR, _STARS, _GENERATOR, _ASYNC = 0x4, 0x8, 0x20, 0x80 | 0x200
_FIRST_WITH_ARGUMENT = 90
# On Windows, Keras writes a slash for each byte that is a backslash, wherever it stands.
_SLASH, _BACKSLASH = b"/\\"
_BEFORE_RESUME = ("COPY_FREE_VARS", "MAKE_CELL", "RETURN_GENERATOR", "POP_TOP", "NOP")
_UNREAD = Instruction("unread")


@dataclass(frozen=True)
class FunctionBody:
    """A function's code. Those of its inner functions are among its constants."""

    name: str
    positional: tuple[str, ...]
    keyword_only: tuple[str, ...]
    star: str | None
    stars: str | None
    free: tuple[str, ...]
    instructions: tuple[Instruction, ...]  # if it cannot be read to its end, the last is "unread"
    inner: tuple[FunctionBody, ...]
    constants: tuple[Any, ...] = field(compare=False)
    is_generator: bool
    is_python2: bool
    file: str = field(compare=False)  # of its source

    @property
    def is_whole(self) -> bool:
        return self.instructions[-1] != _UNREAD and all(body.is_whole for body in self.inner)


def read_function(data: bytes, is_intact: bool = False) -> FunctionBody:
    """Decode a function. If no decoding is complete, return the longest, for use in messages.

    `is_intact` says that the writer leaves backslashes alone, also on Windows.
    """
    is_intact |= _BACKSLASH in data
    readings = list(_readings(data))
    if not (readings or is_intact):  # a length of 92 may have become 47
        readings = list(_repaired_readings(data))
    if not readings:
        raise ModelError(
            "its code is damaged, or is not from Python 2.7 or 3.5 to 3.15", code=Code.DAMAGED_FILE
        )
    whole = [reading for reading in readings if reading[1].is_whole]
    if not whole:
        return max((body for _, body in readings), key=lambda body: len(body.instructions))
    version, body = whole[0]
    for other_version, other in whole:
        if other != body:
            raise ModelError(
                "its code means one thing in Python {}.{} and another in {}.{}, and the file does "
                "not say which wrote it".format(*version, *other_version),
                code=Code.AMBIGUOUS,
            )
    if not (is_intact or re.match("/[^/]", body.file)):  # only such a path rules out Windows
        _require_unchanged(body, data)
    return body


def _require_unchanged(body: FunctionBody, data: bytes) -> None:
    """Refuse code that would mean something else if a slash in it was a backslash."""
    if number := next(_with_slashes(body), None):
        warning = f"its number {number} may have been another"
    elif any(other.is_whole and other != body for _, other in _repaired_readings(data)):
        warning = "one of its instructions may have been another"
    else:
        return
    raise ModelError(
        f"{warning}: on Windows, Keras changes every byte 92 of a Lambda's code to 47, and the "
        "file may have been saved there",
        code=Code.AMBIGUOUS,
    )


def _repaired_readings(data: bytes) -> Iterator[tuple[Version, FunctionBody]]:
    """Yield the readings with a backslash in place of one slash."""
    slashes = [place for place, byte in enumerate(data) if byte == _SLASH]
    for place in slashes[: _MOST_REPAIRS // max(len(data), 1)]:
        yield from _readings(data[:place] + bytes([_BACKSLASH]) + data[place + 1 :])


def _readings(data: bytes) -> Iterator[tuple[Version, FunctionBody]]:
    for version in VERSIONS:
        with suppress(Malformed):
            code = read_code(data, version)
            # Jumps count words from 3.10 on. Only then does the table of lines cover all the code.
            covers = sum(code.lines[::2]) == len(code.instructions)
            if not (3, 8) <= version <= (3, 10) or covers == (version == (3, 10)):
                yield version, _body(code, version)


def _with_slashes(value: Any) -> Iterator[float]:
    """Yield the numbers that would differ, in float32, if a slash in them was a backslash."""
    if isinstance(value, FunctionBody):
        small = [step.argument for step in value.instructions if step.op == "value"]
        value = (*value.constants, *small)
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple):
        for item in value:
            yield from _with_slashes(item)
    elif isinstance(value, float):
        if _SLASH in struct.pack("<d", value)[4:]:
            yield value
    elif isinstance(value, int) and _SLASH in _stored_bytes(value):
        yield value


def _stored_bytes(number: int) -> bytes:
    """Beyond 32 bits, `marshal` writes digits of 15 bits."""
    if -(1 << 31) <= number < 1 << 31:
        return struct.pack("<i", number)
    shifts = range(0, number.bit_length(), 15)
    return b"".join(struct.pack("<H", abs(number) >> shift & 0x7FFF) for shift in shifts)


def _body(code: CodeObject, version: Version) -> FunctionBody:
    constants = tuple(
        _body(value, version) if isinstance(value, CodeObject) else value
        for value in code.constants
    )
    rest = iter(code.variables[code.positional + code.keyword_only :])
    star, stars = (next(rest, None) if code.flags & flag else None for flag in (_STAR, _STARS))
    return FunctionBody(
        code.name,
        code.variables[: code.positional],
        code.variables[code.positional : code.positional + code.keyword_only],
        star,
        stars,
        code.free,
        (_UNREAD,) if code.flags & _ASYNC else _instructions(code, version),
        tuple(value for value in constants if isinstance(value, FunctionBody)),
        constants,
        bool(code.flags & _GENERATOR),
        version < (3, 0),
        code.file,
    )


def _instructions(code: CodeObject, version: Version) -> tuple[Instruction, ...]:
    translate, start = Translator(code, version), 0
    steps: list[Instruction] = []
    places: dict[int, int] = {}
    try:
        for raw in _raw(code.instructions, version):
            places[start], start = len(steps), raw.end
            steps += translate(raw)
            if len(steps) > MOST_INSTRUCTIONS:
                raise above_limit(f"{MOST_INSTRUCTIONS} instructions")
        linked = [
            step if step.target is None else step._replace(target=places.get(step.target, -1))
            for step in steps
        ]
        _check_stack(linked)
    except Malformed:
        return (*_straight_start(steps), _UNREAD)
    return tuple(linked)


def _raw(data: bytes, version: Version) -> Iterator[Raw]:
    table, position, extension = opcodes_of(version), 0, 0
    has_started = version < (3, 11)
    while position < len(data):
        number = data[position]
        size = 1 if version >= (3, 6) else 2 if number >= _FIRST_WITH_ARGUMENT else 0
        if number == _SLASH and (number not in table or data[position + 2 : position + 3] == b"\0"):
            number, size = _BACKSLASH, size or 2
        if number not in table:
            raise Malformed
        name, words = table[number]
        cache = position + 1 + size
        argument = extension << 8 * size | int.from_bytes(data[position + 1 : cache], "little")
        position = cache + 2 * words
        if position > len(data) or any(data[cache:position]) or argument >> 32:
            raise Malformed
        extension = argument if name == "EXTENDED_ARG" else 0
        has_started |= name == "RESUME"
        if not (has_started or name in _BEFORE_RESUME):
            raise Malformed
        if name == "PUSH_NULL" and _starts_loop(data[position : position + 1], version):
            name = "GET_ITER"  # 3.15's shortcut for a value that is an iterator already
        if name != "EXTENDED_ARG":
            yield Raw(name, argument, position)


def _starts_loop(opcode: bytes, version: Version) -> bool:
    return any(opcodes_of(version).get(number, ("",))[0] == "FOR_ITER" for number in opcode)


def _check_stack(steps: list[Instruction]) -> None:
    """Check that the stack depth is consistent, and sufficient, on every path."""
    depths: dict[int, int] = {}
    pending = [(0, 0)]
    while pending:
        place, depth = pending.pop()
        if not 0 <= place < len(steps) or depths.get(place, depth) != depth:
            raise Malformed
        if place in depths:
            continue
        depths[place], step = depth, steps[place]
        if depth < step.pops or step.pushes > MOST_INSTRUCTIONS:
            raise Malformed
        if step.op == "return" and depth != 1:
            raise Malformed
        if step.target is not None:
            pending.append((step.target, depth - step.pops))
        if step.op not in ("return", "raise", "jump"):
            pending.append((place + 1, depth - step.pops + step.pushes))


def _straight_start(steps: list[Instruction]) -> Iterator[Instruction]:
    depth = 0
    for step in steps:
        is_unfit = depth < step.pops or step.pushes > MOST_INSTRUCTIONS
        if is_unfit or step.target is not None or step.op == "return":
            return
        depth += step.pushes - step.pops
        yield step
