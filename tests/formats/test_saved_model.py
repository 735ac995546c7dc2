"""SavedModel folders: how they may be named, what is said of other ones, and damage."""

import json
import random
import shutil

import numpy as np
import pytest

from dragon_onnx import Error, InternalError, ModelError, UsageError, convert
from dragon_onnx.formats import tf_checkpoint, wire
from dragon_onnx.formats.crc32c import crc32c
from dragon_onnx.formats.tf_checkpoint import Bundle, checksum_of
from tests.conformance.checking import assert_matches_record
from tests.support.models import CASES

CASE = CASES / "keras-more" / "savedmodel-sequential"
INDEX, DATA = "variables/variables.index", "variables/variables.data-00000-of-00001"
METADATA = "keras_metadata.pb"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(CASE / "saved", tmp_path / "saved", copy_function=shutil.copyfile)


def field(number, value):
    if isinstance(value, int):
        return wire.varint(number << 3) + wire.varint(value)
    return wire.prefix(number, len(value)) + value


def records_in(folder):
    nodes = wire.fields(memoryview((folder / METADATA).read_bytes()))
    return [{x.number: bytes(x.payload) for x in wire.fields(node.payload)} for node in nodes]


def write_bundle(folder, entries, data):
    """An index of one block, with no shared prefixes."""

    def block(records):
        listed = (b"\0" + wire.varint(len(k)) + wire.varint(len(v)) + k + v for k, v in records)
        return b"".join(listed) + bytes([0, 0, 0, 0, 1, 0, 0, 0])

    first = block([(b"", field(1, 1)), *entries.items()])
    second = block([(b"z", wire.varint(0) + wire.varint(len(first)))])
    footer = b"\0\0" + wire.varint(len(first) + 5) + wire.varint(len(second))
    blocks = b"".join(x + b"\0" + checksum_of(x + b"\0") for x in (first, second))
    magic = (folder / INDEX).read_bytes()[-8:]
    (folder / INDEX).write_bytes(blocks + footer.ljust(40) + magic)
    (folder / DATA).write_bytes(data)


@pytest.mark.parametrize("name", ["", "saved_model.pb", METADATA])
def test_the_folder_or_a_file_in_it_names_the_model(name, folder, tmp_path):
    result = convert(folder / name, None, tmp_path / "out.onnx")
    assert_matches_record(CASE, tmp_path / "out.onnx")
    assert {folder / METADATA, folder / INDEX, folder / DATA} <= set(result.files)


def test_the_output_cannot_replace_the_variables(folder):
    with pytest.raises(UsageError, match="one of the inputs"):
        convert(folder, None, folder / DATA)


def test_the_records_may_be_in_the_graphs_file_as_up_to_tensorflow_2_4(folder, tmp_path):
    objects = (field(1, field(4, field(1, x[4]) + field(3, x[5]))) for x in records_in(folder))
    (folder / "saved_model.pb").write_bytes(field(1, 1) + field(2, field(7, b"".join(objects))))
    (folder / METADATA).unlink()
    convert(folder, None, tmp_path / "out.onnx")
    assert_matches_record(CASE, tmp_path / "out.onnx")


def test_a_saved_model_without_keras_is_sent_to_tf2onnx(folder):
    (folder / METADATA).unlink()
    with pytest.raises(ModelError, match=r"python -m tf2onnx.convert --saved-model"):
        convert(folder)


def test_a_subclassed_model_is_sent_to_tf2onnx(folder):
    record = json.dumps({"name": "net", "class_name": "MyNet"}).encode()
    (folder / METADATA).write_bytes(field(1, field(3, b"root") + field(5, record)))
    with pytest.raises(ModelError, match=r"(?s)subclassed model \('MyNet'\).*tf2onnx"):
        convert(folder)


@pytest.mark.parametrize("name", [INDEX, DATA])
def test_a_missing_file_is_named(name, folder):
    (folder / name).unlink()
    with pytest.raises(ModelError, match=f"{name.partition('/')[2]} is missing"):
        convert(folder)


@pytest.mark.parametrize("name", [INDEX, DATA])
def test_a_checkpoints_file_is_told_for_what_it_is(name, folder):
    with pytest.raises(ModelError, match="holds weights, but no model"):
        convert(folder / name)
    with pytest.raises(ModelError, match="layers with weights, but the model has"):
        convert(CASES / "keras-more" / "cudnn" / "model.h5", folder / name)


def test_the_graphs_file_alone_asks_for_the_rest(tmp_path):
    with pytest.raises(ModelError, match=r"copy its keras_metadata\.pb and variables"):
        convert(shutil.copy(CASE / "saved" / "saved_model.pb", tmp_path))


def test_variables_beyond_the_memory_limit_are_refused(folder):
    shape = field(2, field(2, field(1, 1 << 40)))
    write_bundle(folder, {b"w": field(1, 1) + shape + field(5, 4)}, bytes(4))
    with pytest.raises(ModelError, match="above the limit"):
        Bundle(folder / INDEX).array("w")


def test_bfloat16_variables_are_widened(folder):
    entry = field(1, 14) + field(2, field(2, field(1, 2))) + field(4, 1) + field(5, 4)
    data = bytes.fromhex("00 c03f 00c0")
    write_bundle(folder, {b"w": entry + b"\x35" + checksum_of(data[1:])}, data)
    values = Bundle(folder / INDEX).array("w")
    assert (values.dtype, values.tolist()) == (np.float32, [1.5, -2])


def test_crc32c_gives_the_standards_check_value():
    assert (crc32c(b""), crc32c(b"123456789")) == (0, 0xE3069283)


def test_crc32c_of_several_blocks_with_their_own_appended_is_the_standards_residue():
    data = np.random.default_rng(0).bytes((2 << 20) - 1)
    assert crc32c(data + crc32c(data).to_bytes(4, "little")) == 0x48674BC7


@pytest.mark.parametrize(("name", "place"), [(INDEX, 40), (DATA, 1), (DATA, -9)])
def test_one_changed_bit_is_noticed(name, place, folder):
    data = bytearray((folder / name).read_bytes())
    data[place] ^= 1
    (folder / name).write_bytes(data)
    with pytest.raises(ModelError, match=r"is damaged.*the checksum of .* is wrong"):
        convert(folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", [INDEX, DATA])
def test_damage_under_right_checksums_gives_a_conversion_or_an_error(name, folder, monkeypatch):
    monkeypatch.setattr(tf_checkpoint, "require_intact", lambda *_: None)
    original, rng, refusals = (folder / name).read_bytes(), random.Random(0), 0
    for attempt in range(120):
        place = rng.randrange(len(original))
        rest = bytes([rng.randrange(256)]) + original[place + 1 :] if attempt % 4 else b""
        (folder / name).write_bytes(original[:place] + rest)
        try:
            convert(folder, max_memory=1 << 24, verify=False)
        except InternalError:
            raise
        except Error:
            refusals += 1
    assert refusals
