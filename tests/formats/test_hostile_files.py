"""Limits, code in pickles, paths that lead elsewhere, and names that are not plain."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import onnx
import pytest

from dragon_onnx import ModelError, convert
from tests.support.frameworks import posix_only
from tests.support.models import CASES, DEPLOY, WEIGHTS, graph_def, layer, op, write_net

RELU = layer("r", "ReLU", "data")
KERAS = CASES / "keras" / "keras3_text_lstm" / "model.keras"


def convert_in_little_memory(*words):
    limited = ["bash", "-c", f'ulimit -v {2 << 20} && exec "$@"', "bash", sys.executable]
    process = subprocess.run(
        [*limited, "-m", "dragon_onnx", "convert", *words, "-o", words[0].with_name("out.onnx")],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert (process.returncode, "Traceback" in process.stderr) == (3, False)
    return process.stderr


@posix_only
def test_a_declared_shape_beyond_the_limit_is_refused_before_allocating(tmp_path):
    said = convert_in_little_memory(write_net(tmp_path, (1000,) * 4, RELU)[0])
    assert "3.638 TiB, above the limit of 16 GiB" in said
    assert "--max-memory" in said


@posix_only
def test_a_shape_within_the_limit_but_beyond_the_machine_is_refused_too(tmp_path):
    assert "memory" in convert_in_little_memory(write_net(tmp_path, (1000,) * 3, RELU)[0])


@posix_only
@pytest.mark.parametrize("claim", [1000, 4_000_000_000])
def test_an_archive_that_unpacks_to_far_more_than_it_should(claim, tmp_path):
    """One member holds 3 GiB of zeros; the first 16 MiB's deflated form is simply repeated."""
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(1 << 24)) + packer.flush(zlib.Z_FULL_FLUSH)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive, zipfile.ZipFile(KERAS) as real:
        archive.writestr("config.json", real.read("config.json"))
        archive.writestr("model.weights.h5", block * 192 + packer.flush())
        archive.getinfo("model.weights.h5").compress_type = zipfile.ZIP_DEFLATED
        archive.getinfo("model.weights.h5").file_size = claim
    (tmp_path / "bomb.keras").write_bytes(stream.getvalue())
    said = convert_in_little_memory(tmp_path / "bomb.keras", "--max-memory", "1G")
    assert "bomb.keras" in said
    assert ("CRC" if claim == 1000 else "above the limit") in said


@posix_only
def test_many_tensors_that_each_fit_are_refused_together(tmp_path):
    tops = [f"r{n}" for n in range(40)]
    layers = [layer(top, "ReLU", "data") for top in tops]
    [net, *_] = write_net(tmp_path, (100, 1000, 1000), *layers)
    assert "verifying the model would need" in convert_in_little_memory(net)


def test_tensors_that_are_freed_in_turn_do_not_add_up(tmp_path):
    tops = [f"t{n}" for n in range(40)]
    layers = [layer(top, "TanH", bottom) for bottom, top in zip(["data", *tops], tops)]
    [net, *_] = write_net(tmp_path, (100, 100), *layers)
    assert convert(net, max_memory=20 * 40_000).verification.max_error < 1e-5


def test_the_memory_limit_can_be_raised(tmp_path, command):
    words = (
        "convert",
        write_net(tmp_path, (100_000, 100_000), RELU)[0],
        "-o",
        tmp_path / "m.onnx",
        "--no-verify",
    )
    assert (command(*words).status, command(*words, "--max-memory", "64G").status) == (3, 0)


def test_nesting_and_rank_have_limits(tmp_path):
    with pytest.raises(ModelError, match="deeper than the limit of 64"):
        convert(write_net(tmp_path, (1,), layer("r", "ReLU", "data", None, "a {" * 100_000))[0])
    with pytest.raises(ModelError, match="33 axes, above the limit of 32"):
        convert(write_net(tmp_path, (1,) * 33, RELU)[0])
    (tmp_path / "deep.json").write_text('{"config": ' * 100_000)
    with pytest.raises(ModelError, match=r"deep\.json"):
        convert(tmp_path / "deep.json")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_runs_nothing_but_its_arrays_are_read(protocol, tmp_path):
    graph, weights = graph_def(op("Add", "x w", "y")), {"w": np.float32([[1, 2], [3, 4]]).T}
    (tmp_path / "good.bin").write_bytes(pickle.dumps(weights, protocol))
    [stored] = convert(graph, tmp_path / "good.bin", inputs={"x": (2, 2)}).model.graph.initializer
    assert onnx.numpy_helper.to_array(stored).tolist() == [[1, 3], [2, 4]]
    (tmp_path / "bad.bin").write_bytes(
        pickle.dumps(weights | {"z": MakesAFolder(tmp_path / "made")}, protocol)
    )
    with pytest.raises(ModelError, match="mkdir, which is not allowed"):
        convert(graph, tmp_path / "bad.bin", inputs={"x": (2, 2)})
    assert not (tmp_path / "made").exists()


def test_an_npz_of_objects_is_not_unpickled(tmp_path):
    np.savez(tmp_path / "w.npz", w=np.array([MakesAFolder(tmp_path / "made")], object))
    with pytest.raises(ModelError, match="not a number"):
        convert(graph_def(op("Add", "x w", "y")), tmp_path / "w.npz", inputs={"x": (1,)})
    assert not (tmp_path / "made").exists()


def link(group, other):
    group["0"] = h5py.ExternalLink(str(other), "/x")


def external_storage(group, other):
    group.create_dataset("0", (4,), "f4", external=[(str(other), 0, 16)])


def virtual(group, other):
    layout = h5py.VirtualLayout((4,), "f4")
    layout[:] = h5py.VirtualSource(str(other), "x", (4,))
    group.create_virtual_dataset("0", layout)


@pytest.mark.parametrize("reach", [link, external_storage, virtual])
def test_hdf5_cannot_reach_another_file(reach, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["x"] = np.ones(4, np.float32)
    with h5py.File(tmp_path / "w.h5", "w") as file:
        reach(file.create_group("data/conv1"), tmp_path / "other.h5")
    with pytest.raises(ModelError, match="link to data elsewhere"):
        convert(DEPLOY, tmp_path / "w.h5")


def test_archive_members_are_never_extracted(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "m.keras").write_bytes(KERAS.read_bytes())
    with zipfile.ZipFile(tmp_path / "in" / "m.keras", "a") as archive:
        archive.writestr("../escaped", "text")
    convert(tmp_path / "in" / "m.keras")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in", "m.keras"]


def test_names_stay_text(tmp_path, command):
    name, written = "[red]../$\\frac{a$\x1b[2J\n", r"[red]../$\\frac{a$\033[2J\n"
    net, _ = write_net(tmp_path, (2,), layer(written, "ReLU", "data"))
    model = tmp_path / "m.onnx"
    outcomes = [
        command("convert", net, "-o", model, "--save-sample", tmp_path / "sample"),
        command("inspect", net),
        command("verify", net, "--onnx", model, "--plot", tmp_path / "p.png"),
        command("convert", net, "-o", model, "--output", name[:-1]),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 2]
    for said in (outcome.out + outcome.err for outcome in outcomes):
        assert "\x1b" not in said
        assert "[red]../$" in said
    assert json.loads(command("inspect", net, "--json").out)["layers"][0]["name"] == name
    assert onnx.load(model).graph.output[0].name == name
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "m.onnx",
        "net.prototxt",
        "p.png",
        "sample",
    ]


def test_conversions_in_threads_do_not_disturb_each_other():
    jobs = [
        lambda: convert(DEPLOY, WEIGHTS, dynamic_axes={"data": [0]}),
        lambda: convert(DEPLOY, WEIGHTS, opset_version=9, max_memory=1 << 20),
        lambda: convert(KERAS),
        *(
            lambda case=case: convert(
                case / "graph.metatxt", inputs={"x": (3, 6), "y": (3, 6)}, python_path=case
            )
            for case in (CASES / "python-ops" / name for name in ("run-where", "template-product"))
        ),
    ]
    alone = [job().model for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: job().model, jobs * 4)) == alone * 4
