"""Every damaged file gives a conversion or a clear error."""

import re
from random import Random

import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.formats import wire
from tests.formats.damage import SAMPLES, convert_or_refuse, copies_of
from tests.support.models import DEPLOY, WEIGHTS

pytestmark = pytest.mark.slow

ABSURD = [
    b"0",
    b"-1",
    b"7",
    b"65536",
    b"2147483648",
    b"1000000000000",
    b"9" * 30,
    b"1e39",
    b"nan",
    b"0.5",
]


def truncate(data, place, pick):
    return data[: place % len(data)]


def flip(data, place, pick):
    place %= len(data)
    return data[:place] + bytes([data[place] ^ (1 + pick % 255)]) + data[place + 1 :]


def repeat_or_delete_a_line(data, place, pick):
    lines = data.split(b"\n")
    place %= len(lines)
    return b"\n".join(lines[:place] + [lines[place]] * (pick % 2 * 2) + lines[place + 1 :])


def absurd_number(data, place, pick):
    numbers = list(re.finditer(rb"(?:(?<=: )|(?<==))-?[\d.]+", data)) or [re.match(b"", data)]
    number = numbers[place % len(numbers)]
    return data[: number.start()] + ABSURD[pick % len(ABSURD)] + data[number.end() :]


@pytest.mark.parametrize("sample", SAMPLES)
def test_damage(sample, tmp_path):
    paths, options = copies_of(sample, tmp_path)
    originals = [path.read_bytes() for path in paths]
    assert convert_or_refuse(paths, options)

    random = Random(sample)
    for damage in [truncate, flip, repeat_or_delete_a_line, absurd_number] * 15:
        target = random.randrange(len(paths))
        for position, (path, data) in enumerate(zip(paths, originals)):
            path.write_bytes(
                damage(data, random.getrandbits(30), random.getrandbits(30))
                if position == target
                else data
            )
        convert_or_refuse(paths, options)


def cuts_between_layers(data):
    end = 0
    for field in wire.fields(memoryview(data)):
        yield data[:end]
        end += len(field.whole)


def test_a_caffemodel_cut_between_two_layers_is_caught(tmp_path):
    cuts = [cut for cut in cuts_between_layers(WEIGHTS.read_bytes()) if len(cut) < 24_000]
    assert len(cuts) >= 10
    for number, cut in enumerate(cuts):
        (tmp_path / f"{number}.caffemodel").write_bytes(cut)
        with pytest.raises(ModelError, match=f"{number}.caffemodel"):
            convert(DEPLOY, tmp_path / f"{number}.caffemodel")


def test_a_broken_heap_of_strings_does_not_hang_hdf5(tmp_path):
    [path], _ = copies_of("keras-old/k1-merge-sequential", tmp_path)
    data = bytearray(path.read_bytes())
    first_object = data.index(b"GCOL") + 16
    data[first_object : first_object + 16] = bytes(16)
    path.write_bytes(data)
    with pytest.raises(ModelError, match=r"damaged.*heap of strings"):
        convert(path)
