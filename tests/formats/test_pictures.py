"""Each way to store a picture gives the pixels of `cv2.imread`, or is refused."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dragon_onnx import ModelError
from dragon_onnx.samples.pictures import read_picture
from tests.support.pictures import png, tiff

cv2 = pytest.importorskip("cv2")
RNG = np.random.default_rng(0)
ORIENTATION, COLOUR_MAP, EXTRA_SAMPLES = 274, 320, 338

# id: (photometric interpretation, samples, further tags, the bits that must be read)
TIFFS = {
    "white is 0": (0, 1, {}, {1, 8}),
    "grey": (1, 1, {}, {1, 8, 16}),
    "grey and alpha": (1, 2, {EXTRA_SAMPLES: [2]}, {8}),
    "RGB": (2, 3, {}, {8, 16}),
    "RGB and an unnamed sample": (2, 4, {}, {8, 16}),
    "RGB and padding": (2, 4, {EXTRA_SAMPLES: [0]}, {8, 16}),
    "premultiplied": (2, 4, {EXTRA_SAMPLES: [1]}, set()),
    "RGBA": (2, 4, {EXTRA_SAMPLES: [2]}, set()),
    "palette": (3, 1, {COLOUR_MAP: 1 << 16}, {1, 4, 8}),
    "palette of 8 bits": (3, 1, {COLOUR_MAP: 1 << 8}, set()),
    "CMYK": (5, 4, {}, {8}),
    "Lab": (8, 3, {}, set()),
}


def noise(bits, samples):
    return RNG.integers(0, 1 << bits, (5, 7, samples))


def read(path, content, height=5, width=7):
    """Return BGR pixels, or None for a refusal."""
    path.write_bytes(content)
    try:
        return np.asarray(read_picture(path, height, width, 3), int)[..., ::-1]
    except ModelError:
        return None


@pytest.mark.parametrize(("kind", "samples", "tags", "usual"), TIFFS.values(), ids=list(TIFFS))
def test_tiff(tmp_path, kind, samples, tags, usual):
    path, both = tmp_path / "a.tif", (False, True)
    for layout in product((1, 4, 8, 12, 16), both, "<>", both):
        bits, planar, order, deflate = layout
        own = tags
        if COLOUR_MAP in tags:
            own = {COLOUR_MAP: RNG.integers(0, tags[COLOUR_MAP], 3 << min(bits, 8))}
        pixels = read(path, tiff(noise(bits, samples), bits, kind, planar, order, deflate, own))
        if pixels is None:
            assert planar or bits not in usual, layout
        elif (expected := cv2.imread(str(path))) is None:
            assert bits == 4, layout  # OpenCV has no such grey
        else:
            rounds = kind == 5 or (kind, bits) == (2, 16)
            assert_allclose(pixels, expected, atol=int(rounds), err_msg=str(layout))


@pytest.mark.parametrize(("samples", "tags"), [(3, {}), (4, {EXTRA_SAMPLES: [2]})])
def test_planes_of_8_bits_and_opaque_alpha_are_read(tmp_path, samples, tags):
    values = noise(8, samples)
    values[..., 3:] = 255
    pixels = read(tmp_path / "a.tif", tiff(values, 8, 2, planar=samples == 3, tags=tags))
    assert_array_equal(pixels, values[..., 2::-1])


@pytest.mark.parametrize(("bits", "deflate"), list(product((8, 16), (False, True))))
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_a_tiff_is_turned_upright_once(tmp_path, bits, deflate, orientation, turns):
    values = noise(bits, 1)
    expected = np.rot90(values[..., 0] >> (bits - 8), turns)
    content = tiff(values, bits, 1, deflate=deflate, tags={ORIENTATION: [orientation]})
    assert_array_equal(read(tmp_path / "a.tif", content, *expected.shape)[..., 0], expected)


@pytest.mark.parametrize(
    ("colour_type", "samples", "depths"),
    [
        (0, 1, (1, 2, 4, 8, 16)),
        (2, 3, (8, 16)),
        (3, 1, (1, 2, 4, 8)),
        (4, 2, (8, 16)),
        (6, 4, (8, 16)),
    ],
)
def test_png(tmp_path, colour_type, samples, depths):
    for bits in depths:
        palette = {"PLTE": RNG.bytes(3 << bits), "tRNS": b"\0"} if colour_type == 3 else {}
        pixels = read(tmp_path / "a.png", png(noise(bits, samples), bits, colour_type, **palette))
        assert_array_equal(pixels, cv2.imread(str(tmp_path / "a.png")), f"{bits} bits")


@pytest.mark.parametrize(
    ("white", "is_read"), [(100, False), (255, True), (4095, False), (65535, True)]
)
def test_pgm(tmp_path, white, is_read):
    values = RNG.integers(0, white, 35).astype(">u2" if white > 255 else "u1")
    pixels = read(tmp_path / "a.pgm", b"P5 7 5 %d\n" % white + values.tobytes())
    assert_array_equal(pixels, cv2.imread(str(tmp_path / "a.pgm")) if is_read else None)


@pytest.mark.parametrize(
    ("bits", "samples", "is_read"), [(8, 3, True), (16, 1, True), (16, 3, False)]
)
def test_jpeg_2000(tmp_path, bits, samples, is_read):
    values = RNG.integers(0, 1 << bits, (64, 64, samples)).astype(f"u{bits // 8}")
    pixels = read(tmp_path / "a.jp2", cv2.imencode(".jp2", values)[1].tobytes(), 64, 64)
    assert_array_equal(pixels, cv2.imread(str(tmp_path / "a.jp2")) if is_read else None)
