"""What is found in a folder, what it is paired with, and what its export is called."""

import json
import os
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from dragon_onnx.tools.batch.discovery import find_models, one_of_each_run
from dragon_onnx.tools.batch.export_names import names_of
from dragon_onnx.tools.batch.settings import Settings, read_settings
from tests.support.folders import dense, model, net, put, training_net, weights
from tests.support.models import CASES, EXAMPLES, layer

needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs links, or case-aware names")


class InThisProcess:
    def run(self, calls):
        return enumerate(call() for call in calls)


@pytest.fixture
def found(tmp_path):
    """Return each export's name, with its model and weights."""

    def find(iteration=None):
        def below(file):
            return file and file.path.relative_to(tmp_path).as_posix()

        find.models, left_out = find_models(Settings(tmp_path), {}, iteration, InThisProcess())
        find.passed_over = [path.name for path in left_out]
        names = (name.with_suffix("").as_posix() for name in names_of(find.models, tmp_path))
        return {name: (below(x.file), below(x.weights)) for name, x in zip(names, find.models)}

    return find


def test_names_and_shapes_decide_whatever_the_files_are_called(tmp_path, found):
    kinds = [{"name": "other"}, {"inputs": 4}, {"outputs": 5}]
    for own, theirs, kind in zip("abc", "bca", kinds):
        net(tmp_path / f"{own}.txt", **kind)
        weights(tmp_path / f"{theirs}.dat", **kind)
    assert found() == {"a": ("a.txt", "b.dat"), "b": ("b.txt", "c.dat"), "c": ("c.txt", "a.dat")}


@pytest.mark.parametrize("deploy", ["deploy.prototxt", "release/deploy.prototxt"])
def test_a_deploy_file_takes_the_latest_snapshot_from_its_training_twin(tmp_path, found, deploy):
    net(tmp_path / deploy)
    training_net(tmp_path / "train" / "train_val.prototxt")
    put(tmp_path / "train" / "solver.prototxt", 'net: "train_val.prototxt" base_lr: 0.1')
    for iteration in (900, 1000):
        weights(tmp_path / "train" / f"run_iter_{iteration}.caffemodel")
        put(tmp_path / "train" / f"run_iter_{iteration}.solverstate", b"\x08\x01\x12\x01x")
    assert list(found().values()) == [(deploy, "train/run_iter_1000.caffemodel")]
    assert found.passed_over == ["run_iter_900.caffemodel", "train_val.prototxt"]
    assert list(found(900).values()) == [(deploy, "train/run_iter_900.caffemodel")]
    found(5)
    assert "no snapshot of iteration 5" in str(found.models[0].refusal)


def test_training_nets_alone_are_told_apart_by_their_outputs(tmp_path, found):
    for own, theirs, outputs in (("a", "y", 2), ("b", "x", 5)):
        training_net(tmp_path / f"{own}.prototxt", outputs=outputs)
        weights(tmp_path / f"{theirs}.caffemodel", outputs=outputs)
    assert found() == {"a": ("a.prototxt", "y.caffemodel"), "b": ("b.prototxt", "x.caffemodel")}


def test_equally_good_weights_are_both_taken(tmp_path, found):
    model(tmp_path / "net")
    weights(tmp_path / "tuned.caffemodel")
    weights(tmp_path / "old" / "tuned.caffemodel")
    assert {name: pair[1] for name, pair in found().items()} == {
        "net": "net.caffemodel",
        "net-tuned": "tuned.caffemodel",
        "net-old-tuned": "old/tuned.caffemodel",
    }


def test_equally_good_nets_and_a_part_of_one_are_all_taken(tmp_path, found):
    net(tmp_path / "w.prototxt", then=dense("top", 2, "fc"))
    net(tmp_path / "prob.prototxt", then=dense("top", 2, "fc") + layer("p", "Softmax", "top"))
    net(tmp_path / "features.prototxt")
    weights(tmp_path / "w.caffemodel", top=[np.ones((2, 2), np.float32)])
    assert found() == {x: (f"{x}.prototxt", "w.caffemodel") for x in ("features", "prob", "w")}


def test_models_of_one_architecture_are_not_crossed(tmp_path, found):
    expected = {}
    for name, own in (("one/", "one/"), ("two/", "two/snapshots/"), ("age_", "age_"), ("x_", "x_")):
        pair = expected[f"{name}deploy"] = f"{name}deploy.prototxt", f"{own}final.caffemodel"
        net(tmp_path / pair[0])
        weights(tmp_path / pair[1])
    net(tmp_path / "three" / "deploy.prototxt")
    assert found() == expected | {"three/deploy": ("three/deploy.prototxt", None)}


def test_stored_layers_without_weights_break_a_tie(tmp_path, found):
    for own, theirs, kind in (("a", "b", "ReLU"), ("b", "a", "TanH")):
        net(tmp_path / f"{own}.prototxt", then=layer(kind, kind, "fc") + dense("top", 2, kind))
        top = [np.ones((2, 2), np.float32)]
        weights(tmp_path / f"{theirs}.caffemodel", top=top, **{kind: []})
    assert found() == {"a": ("a.prototxt", "b.caffemodel"), "b": ("b.prototxt", "a.caffemodel")}


def test_a_solver_that_chooses_layers_stands_for_its_net(tmp_path, found):
    for file in (CASES / "caffe-defaults" / "solver-test-state").iterdir():
        shutil.copy(file, tmp_path)  # Wine lacks the call behind `copytree`
    assert found() == {"solver": ("solver.prototxt", None)}
    assert found.passed_over == ["net.prototxt"]


def test_weights_replace_a_filler(tmp_path, found):
    filled = dense("fc", 2, more='weight_filler { type: "constant" value: 7 }')
    put(tmp_path / "n.prototxt", 'input: "data" input_shape { dim: 1 dim: 3 }' + filled)
    weights(tmp_path / "w.caffemodel")
    assert found() == {"n": ("n.prototxt", "w.caffemodel")}


@pytest.mark.parametrize("fault", ["syntax", "shape", "pointer", "cut"])
def test_a_damaged_model_stays_one_model_and_apart_from_its_sound_copy(tmp_path, found, fault):
    for folder in ("bad", "good"):
        text = net(tmp_path / folder / "n.prototxt").read_bytes()
        blobs = weights(tmp_path / folder / "w.caffemodel").read_bytes()
    name, content = {
        "syntax": ("n.prototxt", text[:-4]),
        "shape": ("n.prototxt", text.replace(b"dim: 3", b"dim: 4")),
        "pointer": ("w.caffemodel", "version https://git-lfs.github.com/spec/v1\n"),
        "cut": ("w.caffemodel", blobs[:-4]),
    }[fault]
    put(tmp_path / "bad" / name, content)
    assert found() == {f"{x}/n": (f"{x}/n.prototxt", f"{x}/w.caffemodel") for x in ("bad", "good")}


def test_another_projects_weights_do_not_stand_in_for_damaged_ones(tmp_path, found):
    model(tmp_path / "age" / "n")
    put(tmp_path / "age" / "n.caffemodel", "version https://git-lfs.github.com/spec/v1\n")
    put(tmp_path / "sex" / "n.prototxt", net(tmp_path / "sex" / "n.prototxt").read_bytes()[:-4])
    weights(tmp_path / "sex" / "n.caffemodel")
    assert found() == {f"{x}/n": (f"{x}/n.prototxt", f"{x}/n.caffemodel") for x in ("age", "sex")}


@pytest.mark.parametrize(
    ("names", "taken"),
    [
        ("weights.09-0.53.hdf5 weights.10-0.61.hdf5", 1),
        ("ep009-loss3.5-val_loss3.75.h5 ep012-loss2.5-val_loss3.25.h5", 1),
        ("m_epoch_9.keras m_epoch_10.keras n_epoch_2.keras", 2),
        ("weights.01-0.99.h5 weights.02-0.53.h5 weights.02-0.61.h5", 2),
        ("mini_X.99-0.65.hdf5 mini_X.102-0.66.hdf5 v2_X.07-0.51.hdf5", 2),
        ("09--0.53.keras 10-0.61.keras", 1),
        ("resnet50-0.91.h5 resnet101-0.93.h5", 2),
        ("resnet_50.h5 resnet_101.h5 deep1.h5 deep2.h5", 4),
        ("weights_128_0.25.h5 weights_224_0.75.h5", 2),
    ],
)
def test_the_last_epoch_of_a_run_of_keras_checkpoints(names, taken):
    paths = list(map(Path, names.split()))
    assert sorted(one_of_each_run(paths, None, {})) == sorted(paths[-taken:])


def test_a_caffemodel_that_holds_its_net_needs_no_prototxt(tmp_path, found):
    shutil.copy(EXAMPLES / "shapes" / "shapes.caffemodel", tmp_path)
    weights(tmp_path / "bare.caffemodel")
    assert found() == {"shapes": ("shapes.caffemodel", None)}
    assert found.passed_over == ["bare.caffemodel"]


def test_several_nets_that_fit_several_weights_are_refused(tmp_path, found):
    for letter in "ab":
        net(tmp_path / f"n{letter}.prototxt")
        weights(tmp_path / f"w{letter}.caffemodel")
    assert found() == {x: (f"{x}.prototxt", None) for x in ("na", "nb")}
    assert all("`weights`" in str(x.refusal) for x in found.models)


def test_stray_weights_unsettle_no_net_that_has_its_own(tmp_path, found):
    for folder in "ab":
        model(tmp_path / folder / "n")
    weights(tmp_path / "c" / "stray.caffemodel")
    assert found() == {f"{x}/n": (f"{x}/n.prototxt", f"{x}/n.caffemodel") for x in "ab"}
    assert found.passed_over == ["stray.caffemodel"]


def test_distant_weights_do_not_hide_those_beside_the_net(tmp_path, found):
    net(tmp_path / "a" / "n.prototxt")
    weights(tmp_path / "a" / "own.caffemodel", inputs=4)
    weights(tmp_path / "b" / "other.caffemodel")
    assert found() == {"a/n": ("a/n.prototxt", None)}
    assert [x.stem for x in found.models[0].choices] == ["other", "own"]


def test_a_dragon_graph_finds_its_snapshot(tmp_path, found):
    shutil.copy(EXAMPLES / "graph_def" / "graph.pbtxt", tmp_path)
    np.savez(tmp_path / "graph.npz", images=np.zeros(3))
    with np.load(EXAMPLES / "graph_def" / "weights.npz") as arrays:
        np.savez(tmp_path / "a.npz", **arrays)
        put(tmp_path / "b.bin", pickle.dumps(dict(arrays)))
    assert {name: x[1] for name, x in found().items()} == {"graph-a": "a.npz", "graph-b": "b.bin"}


def test_a_graph_without_weights_takes_no_inputs_from_afar(tmp_path, found):
    put(tmp_path / "a" / "g.pbtxt", 'input: "x" op { type: "Relu" input: "x" output: "y" }')
    np.savez(tmp_path / "set.npz", x=np.zeros(3))
    assert found() == {"a/g": ("a/g.pbtxt", None)}


def keras_pair(architecture, file, units, name):
    dense = {"name": name, "units": units, "batch_input_shape": [None, 3], "use_bias": False}
    dense["kernel_initializer"] = {"class_name": "Ones", "config": {}}
    dense |= {"trainable": True, "dtype": "float32"}
    layers = {"name": "m", "layers": [{"class_name": "Dense", "config": dense}]}
    config = json.dumps({"class_name": "Sequential", "config": layers, "keras_version": "2.2.4"})
    put(architecture, config)
    with h5py.File(file, "w") as stored:
        stored.attrs["layer_names"] = [name.encode()]
        stored.create_group(name).attrs["weight_names"] = [b"kernel:0"]
        stored[name]["kernel:0"] = np.ones((3, units), np.float32)
    return config


def test_keras_architectures_find_their_weights(tmp_path, found):
    for own, theirs, units, name in (("a", "b", 2, "x"), ("b", "c", 2, "y"), ("c", "a", 4, "x")):
        keras_pair(tmp_path / f"{own}.json", tmp_path / f"{theirs}.h5", units, name)
    assert found() == {"a": ("a.json", "b.h5"), "b": ("b.json", "c.h5"), "c": ("c.json", "a.h5")}


def test_a_tables_iteration_is_not_ignored_for_checkpoints(tmp_path):
    for epoch in (10, 11):
        keras_pair(tmp_path / "a.json", tmp_path / f"a.{epoch}-0.50.h5", 2, "x")
    settings = read_settings(put(tmp_path / "s.toml", "['a.json']\niteration = 10"), tmp_path)
    [only], _ = find_models(settings, {}, None, InThisProcess())
    assert "the key `weights`" in str(only.refusal)


def test_an_architecture_beside_its_whole_model_is_passed_over(tmp_path, found):
    config = keras_pair(tmp_path / "a.json", tmp_path / "whole.h5", 2, "x")
    with h5py.File(tmp_path / "whole.h5", "a") as stored:
        stored.attrs["model_config"] = config
    assert found() == {"whole": ("whole.h5", None)}
    assert found.passed_over == ["a.json"]


def test_an_architecture_in_yaml_is_found_without_its_suffix(tmp_path, found):
    config = keras_pair(tmp_path / "net", tmp_path / "weights", 2, "x")
    put(tmp_path / "net", yaml.safe_dump(json.loads(config)))
    assert found() == {"net": ("net", "weights")}
    assert not found.models[0].file.is_unread


def test_a_saved_model_is_one_model(tmp_path, found):
    put(tmp_path / "v1.2" / "saved_model.pb", b"\x08\x01")
    weights(tmp_path / "v1.2" / "assets" / "w.caffemodel")
    assert found() == {"v1.2": ("v1.2", None)}
    assert found.passed_over == []


def test_other_files_are_no_models(tmp_path, found):
    text = net(tmp_path / ".git" / "net.prototxt").read_text()
    for name, content in {
        "a.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "empty": "",
        "noise.bin": b"\n" + np.random.default_rng(0).bytes(9000),
        "frozen.pb": b"\n\x03\n\x01x\x12\x00",
        "train.log": f"I0101 12:00:00 solver.cpp] Initializing net\n{text}",
        "README.md": f"# Notes\nOur net:\n{text}",
        "make.py": f'net = """{text}"""\nconfig = {{"class_name": "Sequential"}}',
        "boxes.json": '{"class_name": "cat", "box": [1, 2, 3, 4]}',
        "labelmap.prototxt": 'item { name: "cat" label: 1 }',
        "._net.caffemodel": b"\0\5\x16\7",
        "net.prototxt~": text,
        "batch": pickle.dumps({"labels": ["cat"], "path": Path()}),
        "venv/pyvenv.cfg": "",
        "venv/net.prototxt": text,
    }.items():
        put(tmp_path / name, content)
    np.savez(tmp_path / "set.npz", data=np.zeros(3))
    with h5py.File(tmp_path / "set.h5", "w") as stored:
        stored["data"], stored["label"] = np.zeros(3), np.zeros(3)
    assert (found(), found.passed_over) == ({}, [])


@needs_posix
def test_links_and_pipes(tmp_path, found, tmp_path_factory):
    model(tmp_path / "a" / "net")
    (tmp_path / "a" / "latest.caffemodel").symlink_to("net.caffemodel")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    weights(tmp_path / "b" / "w.caffemodel")
    (tmp_path / "b" / "net.prototxt").symlink_to(tmp_path / "a" / "net.prototxt")
    (tmp_path / "data").symlink_to(tmp_path_factory.mktemp("elsewhere"))
    os.mkfifo(tmp_path / "pipe.prototxt")
    assert [x[1] for x in found().values()] == ["a/net.caffemodel", "b/w.caffemodel"]
    assert found.passed_over == ["data"]


@needs_posix
def test_names_differ_on_a_file_system_that_ignores_case(tmp_path, found):
    keras = CASES / "keras" / "keras3_unet_any_size" / "model.keras"
    for name in ("Net", "net", "A/m", "a/m"):
        put(tmp_path / f"{name}.keras", keras.read_bytes())
    model(tmp_path / "net")
    names = found()
    assert len({name.casefold() for name in names}) == 5
    assert names["net.prototxt"] == ("net.prototxt", "net.caffemodel")
