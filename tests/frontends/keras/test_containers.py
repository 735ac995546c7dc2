"""The containers besides a plain `.keras` or `.h5` file. Recorded cases check their numbers."""

import json
import pickle
import pickletools
import shutil

import h5py
import numpy as np
import pytest

import dragon_onnx
from dragon_onnx import ModelError, convert
from dragon_onnx.core.stored import StoredArray
from dragon_onnx.formats import hdf5, tfjs
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.frontends.keras.io.tfjs import ACTIVATIONS, LAYERS
from dragon_onnx.frontends.loading import main_file
from tests.conformance import recorded
from tests.conformance.checking import assert_matches_record
from tests.support.frameworks import posix_only
from tests.support.models import CASES

FILES, TFJS = CASES / "keras-files", CASES / "tfjs"
CONTAINERS = ["k2-checkpoint-json", "k2-windows-lstm", "k3-lora-h5", "k3-pickle", "k3-sharded"]
CONTAINERS += ["k3-unzipped-folder", "tfjs-k2-shards", "tfjs-native-recurrent"]


def copy_of(case, tmp_path):
    return shutil.copytree(case, tmp_path / case.name, copy_function=shutil.copyfile)


def edited(case, tmp_path, edit, name="model.json"):
    path = copy_of(case, tmp_path) / name
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))
    return path


def own_layers(document):
    return document["modelTopology"]["config"]["layers"]


@pytest.mark.slow
def test_convert_all_finds_each_model_once_with_its_weights(tmp_path):
    for name in CONTAINERS:
        (copy_of(FILES / name, tmp_path / "models") / "expected.npz").unlink()
    result = dragon_onnx.convert_all(tmp_path / "models", tmp_path / "out")
    assert [x.status for x in result.models] == ["converted"] * len(CONTAINERS)
    for name in CONTAINERS:
        [export] = (tmp_path / "out" / name).glob("*.onnx")
        assert_matches_record(FILES / name, export)


@pytest.mark.parametrize("name", CONTAINERS)
def test_inspect_and_verify_read_it(name, tmp_path, command):
    paths = recorded.model_files(FILES / name, tmp_path)
    convert(*paths, output=tmp_path / "out.onnx")
    assert command("inspect", *paths).status == 0
    assert command("verify", *paths, "--onnx", tmp_path / "out.onnx").status == 0


def test_a_folder_with_settings_of_its_own_is_no_unzipped_model(tmp_path):
    folder = copy_of(FILES / "k3-unzipped-folder" / "saved", tmp_path)
    (folder / "config.json").write_text('{"epochs": 3}')
    assert main_file(folder) == folder


@pytest.mark.parametrize("weights", ["cp.ckpt", "cp.ckpt.data-00000-of-00001"])
def test_a_checkpoint_is_named_by_its_prefix_or_any_file(weights, tmp_path):
    case = FILES / "k2-checkpoint-json"
    convert(case / "model.json", case / weights, tmp_path / "out.onnx")
    assert_matches_record(case, tmp_path / "out.onnx")


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("k2-checkpoint-json", "cp.ckpt.data-00000-of-00001"),
        ("k3-sharded", "m_00001.weights.h5"),
        ("tfjs-k2-shards", "group1-shard2of2.bin"),
    ],
)
def test_a_missing_shard_is_named(name, missing, tmp_path):
    folder = copy_of(FILES / name, tmp_path)
    (folder / missing).unlink()
    with pytest.raises(ModelError, match=f"{missing} is missing"):
        convert(*recorded.model_files(folder, tmp_path))


@pytest.mark.parametrize("name", ["../w.bin", "..\\w.bin", "a/../../w.bin", "C:w.bin", "{}/w.bin"])
def test_a_shard_outside_the_folder_is_not_read(name, tmp_path):
    shutil.copyfile(TFJS / "text" / "weights.bin", tmp_path / "w.bin")
    name = name.format(tmp_path)
    path = edited(TFJS / "text", tmp_path, lambda x: x["weightsManifest"][0].update(paths=[name]))
    with pytest.raises(ModelError, match="outside its folder"):
        convert(path)
    case = FILES / "k3-sharded"
    path = edited(case, tmp_path, lambda x: x["weight_map"].update(a=name), "m.weights.json")
    with pytest.raises(ModelError, match="outside its folder"):
        convert(case / "model.json", path)


def test_a_list_of_shards_with_stray_bytes_is_refused(tmp_path):
    (tmp_path / "m.weights.json").write_bytes(b'{\x07\x00"weight_map": {"/layers')
    with pytest.raises(ModelError, match="damaged"):
        convert(FILES / "k3-sharded" / "model.json", tmp_path / "m.weights.json")


@posix_only
def test_a_link_may_lead_only_to_where_the_model_is(tmp_path):
    folder = copy_of(TFJS / "text", tmp_path)
    (tmp_path / "cache").mkdir()
    (folder / "weights.bin").rename(tmp_path / "cache" / "1")
    (folder / "weights.bin").symlink_to(tmp_path / "cache" / "1")
    with pytest.raises(ModelError, match="outside its folder"):
        convert(folder / "model.json")
    (folder / "model.json").rename(tmp_path / "cache" / "2")
    (folder / "model.json").symlink_to(tmp_path / "cache" / "2")
    convert(folder / "model.json", output=tmp_path / "out.onnx")
    assert_matches_record(folder, tmp_path / "out.onnx")


@pytest.mark.parametrize("change", [lambda x: x[:-4], lambda x: x + b"\r"])
def test_shards_of_the_wrong_length_are_damaged(change, tmp_path):
    folder = copy_of(TFJS / "text", tmp_path)
    (folder / "weights.bin").write_bytes(change((folder / "weights.bin").read_bytes()))
    with pytest.raises(ModelError, match=r"damaged.*its shards"):
        convert(folder / "model.json")


@pytest.mark.parametrize("marks", [{"format": "graph-model"}, {}])
def test_a_graph_model_is_named(marks, tmp_path):
    graph = {"modelTopology": {"node": [{"name": "x", "op": "Placeholder"}]}, **marks}
    (tmp_path / "model.json").write_text(json.dumps(graph))
    with pytest.raises(ModelError, match=r"TensorFlow\.js graph model"):
        convert(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("case", "kind", "settings", "said"),
    [
        ("text", "Embedding", {"mask_zero": True}, "mask_zero"),
        ("text", "LSTM", {"stateful": True}, "stateful"),
        ("text", "Dense", {"activation": "gelu_new"}, "gelu_new"),
        ("images", "Conv2D", {"data_format": "channels_first"}, "channels_first"),
        ("images", "DepthwiseConv2D", {"dilation_rate": [2, 2]}, "dilation_rate"),
        ("images", "BatchNormalization", {"axis": 1}, "last axis"),
    ],
)
def test_what_is_not_compared_with_tfjs_is_refused(case, kind, settings, said, tmp_path):
    def edit(document):
        next(x for x in own_layers(document) if x["class_name"] == kind)["config"].update(settings)

    with pytest.raises(ModelError, match=said):
        convert(edited(TFJS / case, tmp_path, edit))


def test_every_accepted_layer_and_activation_of_tfjs_is_recorded():
    texts = (path.read_text() for path in TFJS.glob("*/model.json"))
    text = "".join(x for x in texts if "tfjs-layers" in x)
    assert [x for x in LAYERS if f'"class_name":"{x}"' not in text] == []
    assert [x for x in ACTIVATIONS if f'"activation":"{x}"' not in text] == []


def test_weights_of_unknown_layers_are_not_taken_in_order(tmp_path):
    def edit(document):
        for number, entry in enumerate(document["weightsManifest"][0]["weights"]):
            entry["name"] = f"other{number}/kernel"

    with pytest.raises(ModelError, match="do not show which layer"):
        convert(edited(TFJS / "converted-uint8", tmp_path, edit))


@pytest.mark.parametrize("quantization", [None, {"dtype": "uint16", "scale": 0.5, "min": -3}])
def test_a_large_weight_stays_in_the_shards_that_it_spans(quantization, tmp_path):
    stored = np.arange(40_003).astype("<u2" if quantization else "<f4")
    for name, part in zip("ab", np.split(stored.view(np.uint8), [50_001])):
        (tmp_path / name).write_bytes(part.tobytes())
    shapes = {"small": [3], "large": [200, 200]}
    common = {"dtype": "float32", "quantization": quantization}
    weights = [{"name": name, "shape": shape, **common} for name, shape in shapes.items()]
    document = {"weightsManifest": [{"paths": ["a", "b"], "weights": weights}]}
    large = dict(tfjs.read_weights(document, tmp_path / "model.json"))["large"]
    assert isinstance(large, StoredArray)
    wanted = (stored * 0.5 - 3 if quantization else stored)[3:].reshape(200, 200)
    np.testing.assert_array_equal(np.asarray(large), wanted)
    np.testing.assert_array_equal(large[50:150], wanted[50:150])


@pytest.mark.parametrize("user_block", [0, 512])
def test_a_large_dataset_stays_in_its_file_unless_it_is_compressed(user_block, tmp_path):
    path, values = tmp_path / "w.h5", np.arange(40_000, dtype="f4").reshape(200, 200)
    with h5py.File(path, "w", userblock_size=user_block) as file:
        file["plain"] = values
        file.create_dataset("packed", data=values, compression="gzip")
    arrays = hdf5.read_hdf5(path, whole_file(path), in_place=True).arrays
    assert isinstance(arrays["plain"], StoredArray)
    for array in arrays.values():
        np.testing.assert_array_equal(np.asarray(array), values)


def test_a_pickle_that_holds_more_than_the_model_is_refused_and_not_run(tmp_path):
    whole = (FILES / "k3-pickle" / "model.pkl").read_bytes()
    [_, _, (_, _, start), *_] = pickletools.genops(whole)  # after the protocol and the frame
    call = f"cos\nmkdir\n(V{(tmp_path / 'ran').as_posix()}\ntR".encode()
    for body in (whole[start:-1] + call + pickle.TUPLE2, b"]" + whole[start:-1] + pickle.APPEND):
        (tmp_path / "model.pkl").write_bytes(whole[:2] + body + pickle.STOP)
        with pytest.raises(ModelError, match="other objects besides a Keras model"):
            convert(tmp_path / "model.pkl")
    assert not (tmp_path / "ran").exists()
