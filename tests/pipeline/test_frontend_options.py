"""A frontend owns its options: another's are refused, and a new one's reach every caller."""

import inspect
import subprocess
import sys
from typing import get_args, get_type_hints

import numpy as np
import pytest

import dragon_onnx
from dragon_onnx import UsageError, cli, convert
from dragon_onnx.frontends import loading
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.interop.dragon.graph_defs import GraphFileKeywords
from dragon_onnx.pipeline import reading
from dragon_onnx.pipeline.keywords import ConvertKeywords, FolderKeywords, ModelKeywords
from dragon_onnx.pipeline.options import NAMING_TENSORS, ModelOptions
from dragon_onnx.tools.batch.jobs import Job
from dragon_onnx.tools.batch.scan import RECORDS
from tests.support.models import CASES, DEPLOY, ROOT, WEIGHTS, graph_def, layer, op, write_net
from tests.support.operators import f32, run_onnx

MODELS = {
    "Caffe": DEPLOY,
    "Dragon": ROOT / "examples" / "graph_def" / "graph.pbtxt",
    "Keras": min(CASES.glob("keras*/*/*.keras")),
    "object": graph_def(op("Relu", "x", "y")),
}


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("Keras", {"fork": "BVLC/caffe"}, "--fork is for Darknet and Caffe.* is a Keras model"),
        ("Keras", {"python_path": ROOT}, "--python-path is for Dragon and Caffe"),
        ("Keras", {"detections": "raw"}, "--detections is for Darknet and Caffe"),
        ("Keras", {"level": 0}, "--level is for Caffe"),
        ("Dragon", {"batch_norm": "stored"}, "--batch-norm is for Caffe"),
        ("object", {"stages": ["a"]}, "--stage is for Caffe"),
        ("Caffe", {"backend": "theano"}, "--backend is for Keras"),
        ("Caffe", {"detections": "raw"}, "has none"),
        ("Keras", {"fork": "no/such"}, "is not known"),
        ("Caffe", {"backend": "banana"}, "--backend must be one of"),
        ("Caffe", {"python2": True, "python3": True}, "contradict"),
        ("Caffe", {"runtimes": ["opencv"], "verify": False}, "contradict"),
        ("Keras", {"weights": "out.onnx"}, "pass it as output="),
    ],
)
def test_an_option_that_cannot_apply_is_refused(model, options, words):
    with pytest.raises(UsageError, match=words):
        convert(MODELS[model], **options)


def test_the_command_names_a_missing_dash_o(capsys):
    with pytest.raises(SystemExit):
        cli.main(["convert", "m.keras", "out.onnx"])
    assert "did you mean -o out.onnx?" in capsys.readouterr().err


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="'frok'"):
        convert(DEPLOY, WEIGHTS, frok="BVLC/caffe")


def test_each_frontend_is_handed_its_own():
    given = {"fork": "BVLC/caffe", "backend": "theano", "format": "dragon", "channels_first": True}
    handed = {type(x).__name__: set(loading.options_for(x, given)) for x in FRONTENDS}
    assert handed["Caffe"] == {"fork", "channels_first"}
    assert handed["Keras"] == {"backend", "channels_first"}
    assert handed["Dragon"] == {"format", "channels_first"}


def test_a_folders_model_is_read_once_despite_idle_options(tmp_path, monkeypatch):
    net = write_net(tmp_path, (2, 3), layer("y", "ReLU", "data"))[0]
    loads = []
    (tmp_path / "out" / RECORDS).mkdir(parents=True)
    monkeypatch.setattr(reading, "load", lambda *given: loads.append(1) or loading.load(*given))
    idle = {"detections": "raw", "channels_last": True}
    outcome = Job(
        net, None, [], tmp_path / "out", net.relative_to(tmp_path).with_suffix(".onnx"), idle, ""
    ).run()
    assert outcome.error is None
    assert (outcome.result["built_in"], len(loads)) == ({}, 1)


TOY_OPTIONS = """
from dataclasses import dataclass
from dragon_onnx.core.options import Group, single
from dragon_onnx.lowering.options import ReadOptions

@dataclass(frozen=True, eq=False)
class OPTIONS(ReadOptions):
    gain: float = single(Group.READING, "--gain", "X", "A toy's factor", float, default=1.0)
"""
TOY_FRONTEND = """
from dragon_onnx.core.problems import Origin
from dragon_onnx.frontends.frontend import Frontend
from dragon_onnx.lowering.source import Input, Source, Step
from dragon_onnx.ops.elementwise import mul
from gain_toy.options import OPTIONS

class Toy(Frontend):
    formats, options = {"toy": "Toy"}, OPTIONS

    def recognises(self, file):
        return file.path.suffix == ".toy"

    def read(self, file, weights, options):
        lower = lambda x, _: [mul(x[0], options.gain)]
        step = Step(Origin("layer", "y", "Gain"), ["x"], ["y"], lower)
        return Source("the toy", "toy", "toy", [step], {"x": Input((2,))}, ["y"])

    def layers(self, format):
        return []
"""


def test_a_new_frontends_option_reaches_the_call_and_the_command(tmp_path, monkeypatch):
    (tmp_path / "gain_toy").mkdir()
    (tmp_path / "gain_toy" / "options.py").write_text(TOY_OPTIONS)
    (tmp_path / "gain_toy" / "frontend.py").write_text(TOY_FRONTEND)
    (model := tmp_path / "a.toy").write_text("toy")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(FRONTENDS, "packages", ["gain_toy", *FRONTENDS.packages])
    np.testing.assert_equal(run_onnx(convert(model, gain=3.0).model, f32([1, 2]))[0], [3, 6])
    assert cli.main(["convert", str(model), "-o", str(tmp_path / "a.onnx"), "--gain", "2"]) == 0
    np.testing.assert_equal(run_onnx(tmp_path / "a.onnx", f32([1, 2]))[0], [2, 4])
    with pytest.raises(UsageError, match="--gain is for Toy models"):
        convert(DEPLOY, WEIGHTS, gain=3.0)


def test_the_commands_flags_need_no_numpy():
    code = "import sys, dragon_onnx.cli as c; c.build_parser(); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_typed_keywords_agree_with_the_fields():
    hints = get_type_hints(convert)
    for other in ("model", "weights", "output", "options", "return"):
        del hints[other]
    assert get_type_hints(ConvertKeywords) == hints
    assert get_type_hints(ModelKeywords).keys() == hints.keys() & ModelOptions.flags()
    assert get_type_hints(FolderKeywords).keys() == hints.keys() - NAMING_TENSORS


@pytest.mark.parametrize(
    "name", ["convert_all", "inspect_model", "verify_onnx", "watch", "export_module"]
)
def test_the_public_calls_type_their_options(name):
    (keywords,) = get_args(get_type_hints(getattr(dragon_onnx, name))["options"])
    assert "fork" in get_type_hints(keywords)


def test_the_typed_keywords_of_a_graph_def_agree_with_the_signature():
    call = dragon_onnx.graph_def_to_onnx_graph
    hints, parameters = (
        inspect.get_annotations(call, eval_str=True),
        inspect.signature(call).parameters.values(),
    )
    keywords = {x.name: hints[x.name] for x in parameters if x.kind is x.KEYWORD_ONLY}
    assert get_type_hints(GraphFileKeywords) == keywords


def test_a_folder_turns_a_dragon_graph_as_convert_does(tmp_path):
    (folder := tmp_path / "in").mkdir()
    pool = op(
        "Pool2d", "x", "y", mode="MAX", kernel_shape=[2], strides=[2], pads=[0], data_format="NHWC"
    )
    (folder / "g.pbtxt").write_text(str(graph_def(pool, inputs="x")))
    np.savez(folder / "g.npz", x=np.zeros((1, 4, 6, 3), "float32"))
    (model,) = dragon_onnx.convert_all(folder, tmp_path / "out", jobs=1, channels_first=True).models
    assert model.error is None
    assert model.result["inputs"]["x"]["shape"] == [1, 3, 4, 6]
