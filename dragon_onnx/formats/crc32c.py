"""The CRC-32C checksum, which zlib lacks.

A checksum is linear in its bits. So the first half of a block can be moved on by half the block's
length and added to the second half, until one word is left; NumPy does each round at once.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from dragon_onnx.core.graph import Array

_POLYNOMIAL, _ALL_ONES = 0x82F63B78, 0xFFFFFFFF
_LARGEST_BLOCK = 20  # as a power of two; it should fit into the processor's cache


def crc32c(data: bytes | memoryview) -> int:
    rest, state = np.frombuffer(data, np.uint8), np.array([_ALL_ONES], "<u4")
    while rest.size:
        power = min(rest.size.bit_length() - 1, _LARGEST_BLOCK)
        block, rest = rest[: 1 << power], rest[1 << power :]
        state = _moved(state, power) ^ _of_block(block, power)
    return int(state[0]) ^ _ALL_ONES


def _of_block(block: Array, power: int) -> Array:
    items, item_power = (block.view("<u4"), 2) if power >= 2 else (block.astype("<u4"), 0)
    for half_power in range(power - 1, item_power - 1, -1):
        half = len(items) // 2
        items = _moved(items[:half], half_power) ^ items[half:]
    return _moved(items, item_power)


def _moved(states: Array, power: int) -> Array:
    """Return each state as it is after 2 ** power zero bytes."""
    octets = np.ascontiguousarray(states, "<u4").view(np.uint8)
    a, b, c, d = (table.take(octets[i::4]) for i, table in enumerate(_tables(power)))
    return np.asarray(a ^ b ^ c ^ d)


@cache
def _tables(power: int) -> Array:
    """For each of a state's four bytes, what `_moved` makes of its 256 values."""
    if power:
        return _moved(_tables(power - 1).ravel(), power - 1).reshape(4, -1)
    states = np.arange(256, dtype="<u4") << np.array([[0], [8], [16], [24]], "<u4")
    for _ in range(8):
        states = (states >> 1) ^ (states & 1) * np.uint32(_POLYNOMIAL)
    return states
