"""Write TIFF and PNG files in the layouts that Pillow cannot write."""

import struct
import zlib

import numpy as np


def _packed(rows, bits, order):
    """Each row of samples starts on a byte."""
    if bits % 8 == 0:
        return [row.astype(f"{order}u{bits // 8}").tobytes() for row in rows]
    places = np.arange(bits)[::-1]
    return [np.packbits((row[:, None] >> places & 1).ravel()).tobytes() for row in rows]


def tiff(values, bits, photometric, planar=False, order="<", deflate=False, tags=None):
    """`values` is height, width, samples. `tags` holds further lists of numbers, by tag."""
    height, width, samples = values.shape
    planes = np.moveaxis(values, -1, 0) if planar else [values.reshape(height, -1)]
    strips = [b"".join(_packed(plane, bits, order)) for plane in planes]
    strips = [zlib.compress(x) if deflate else x for x in strips]
    sizes = list(map(len, strips))
    fields = {256: [width], 257: [height], 258: [bits] * samples, 259: [8 if deflate else 1]}
    fields |= {262: [photometric], 273: np.cumsum([8, *sizes[:-1]]), 277: [samples]}
    fields |= {278: [height], 279: sizes, 284: [1 + planar], **(tags or {})}
    body, entries = b"".join(strips) + bytes(sum(sizes) % 2), []
    for tag, numbers in sorted(fields.items()):
        data = struct.pack(f"{order}{len(numbers)}H", *numbers)
        if len(data) > 4:
            body, data = body + data, struct.pack(f"{order}I", 8 + len(body))
        entries.append(struct.pack(f"{order}HHI4s", tag, 3, len(numbers), data))
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return head + body + struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4)


def png(values, bits, colour_type, **chunks):
    height, width, _ = values.shape
    rows = b"".join(b"\0" + row for row in _packed(values.reshape(height, -1), bits, ">"))
    head = struct.pack(">IIBB3x", width, height, bits, colour_type)
    parts = {"IHDR": head, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    named = (name.encode() + data for name, data in parts.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in named
    )
