"""`extract` and `upgrade`, on an opset 9 graph of the operators that changed most since."""

import numpy as np
import onnx
import pytest

from dragon_onnx import (
    ModelError,
    UsageError,
    VerificationError,
    convert,
    extract_onnx,
    upgrade_onnx,
)
from dragon_onnx.formats import schemas
from tests.support.frameworks import posix_only
from tests.support.models import DEPLOY, WEIGHTS, graph_def, op, uniform
from tests.support.operators import OPSETS, assert_same, node_types, run_onnx

CHAIN = """
<ir_version: 4, opset_import: ["" : 9]>
chain (float[1, 4, 8, 8] x, float[1] unused)
    => (float[1, 1, 4, 2] best, float[1, 1, 4, 2, 9] hot, int64[1, 1, 6, 6] channel)
<float[4] twice = {1, 1, 2, 2}, int64[1, 1, 1, 2] places = {3, 0},
 float[1, 1, 1, 2] marks = {-7, 7},
 float[1] depth = {9}, float[2] off_on = {0, 1}>
{
    mean = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    most = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (mean)
    dead = Exp (most)
    deader = Add (dead, unused)
    up = Upsample <mode = "nearest"> (most, twice)
    clipped = Clip <min = -0.25, max = 0.5> (up)
    padded = Pad <pads = [0, 0, 1, 1, 0, 0, 1, 1], value = -1.0> (clipped)
    wide = Cast <to = 11> (padded)
    narrow = Cast <to = 1> (wide)
    marked = Scatter <axis = 3> (narrow, places, marks)
    channel = ArgMax <axis = 1> (marked)
    dropped = Dropout <ratio = 0.5> (marked)
    spread = DepthToSpace <blocksize = 2> (dropped)
    window = Slice <axes = [2, 3], starts = [0, 1], ends = [4, 10]> (spread)
    best, where = TopK <k = 2, axis = 3> (window)
    hot = OneHot (where, depth, off_on)
}
"""
POOL = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [0, 0]}
AS_DRAGON = graph_def(
    op("Pool", "x", "mean", mode="AVG", **POOL),
    op("Pool", "mean", "most", mode="MAX", **POOL),
    op("Exp", "most", "dead"),
    op("Add", "dead unused", "deader"),
    op("Resize", "most", "up", mode="NEAREST", scales=[2.0]),
    op("Maximum", "up low", "raised"),
    op("Minimum", "raised high", "clipped"),
    op("Pad", "clipped", "padded", pads=[0, 0, 1, 1, 0, 0, 1, 1], value=-1.0),
    op("Cast", "padded", "wide", dtype="float64"),
    op("Cast", "wide", "narrow", dtype="float32"),
    op("ScatterElements", "narrow places marks", "marked", axis=3),
    # On a tie Dragon's ArgMax takes the last index and ONNX's the first, as ArgMin does in both.
    op("ArgMax", "marked", "last_channel", axis=1, keepdims=1),
    op("Dropout", "marked", "dropped", ratio=0.5),
    op("DepthToSpace", "dropped", "spread", block_size=2),
    op("Slice", "spread", "window", starts=[0, 0, 0, 1], sizes=[-1, -1, 4, 9]),
    op("TopK", "window", "best where", k=2, axis=3),
    op("OneHot", "where", "whole", depth=9),
    op("Cast", "whole", "hot", dtype="float32"),
    outputs="best hot last_channel marked",
    schema=schemas.GraphDef030,
)
X = uniform(1, 4, 8, 8)


@pytest.fixture
def chain(tmp_path):
    onnx.save(onnx.parser.parse_model(CHAIN), tmp_path / "chain.onnx")
    return tmp_path / "chain.onnx"


@pytest.mark.parametrize("opset", OPSETS)
def test_upgrade_keeps_the_numbers(opset, chain, tmp_path):
    assert upgrade_onnx(chain, tmp_path / "new.onnx", opset_version=opset).opset_version == opset
    onnx.checker.check_model(tmp_path / "new.onnx", full_check=True)
    for new, old in zip(
        *(run_onnx(path, X, X[0, 0, 0, :1]) for path in (tmp_path / "new.onnx", chain))
    ):
        assert_same(new, old)


@pytest.mark.parametrize("opset", OPSETS)
def test_the_same_graph_from_dragon_agrees(opset, chain):
    weights = {"places": np.int64([[[[3, 0]]]]), "marks": np.float32([[[[-7, 7]]]])}
    weights |= {"low": np.float32([-0.25]), "high": np.float32([0.5])}
    best, hot, channel, marked = run_onnx(
        convert(AS_DRAGON, weights, inputs={"x": X.shape}, opset_version=opset).model, X
    )
    expected = run_onnx(chain, X, X[0, 0, 0, :1])
    assert_same(best, expected[0])
    assert_same(hot, expected[1])
    assert_same(channel, 3 - marked[:, ::-1].argmax(1)[:, None])
    assert_same(np.take_along_axis(marked, channel, 1), np.take_along_axis(marked, expected[2], 1))


def test_upgrade_keeps_where_a_linear_resize_samples(tmp_path):
    text = """<ir_version: 4, opset_import: ["" : 9]>
    g (float[1, 1, 1, 2] x) => (float[1, 1, 1, 4] y)
    <float[4] scales = {1, 1, 1, 2}> { y = Upsample <mode = "linear"> (x, scales) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "old.onnx")
    upgrade_onnx(tmp_path / "old.onnx", tmp_path / "new.onnx", opset_version=17)
    assert run_onnx(tmp_path / "new.onnx", np.float32([[[[0, 4]]]]))[0].ravel().tolist() == [
        0,
        2,
        4,
        4,
    ]


def test_an_upgrade_that_changes_the_numbers_is_not_written(chain, tmp_path, monkeypatch):
    wrong = onnx.parser.parse_model(CHAIN.replace("max = 0.5", "max = 0.1"))
    monkeypatch.setattr(onnx.version_converter, "convert_version", lambda *_: wrong)
    with pytest.raises(VerificationError, match="'best' differs"):
        upgrade_onnx(chain, tmp_path / "new.onnx", opset_version=9)
    assert list(tmp_path.iterdir()) == [chain]


def test_extract_isolates_a_subgraph(chain, tmp_path, command):
    assert (
        command(
            "extract", chain, "--input", "up", "--output", "marked", "-o", tmp_path / "part.onnx"
        ).status
        == 0
    )
    part = onnx.load(tmp_path / "part.onnx")
    assert node_types(part) == ["Clip", "Pad", "Cast", "Cast", "Scatter"]
    assert run_onnx(part, np.ones((1, 4, 4, 4), np.float32))[0][0, 0, :2, :4].tolist() == [
        [7, -1, -1, -7],
        [-1, 0.5, 0.5, 0.5],
    ]


def test_extract_drops_dead_branches_and_adds_needed_inputs(chain, tmp_path):
    whole = extract_onnx(chain, tmp_path / "whole.onnx")
    assert (whole.inputs, whole.nodes) == (["x"], 14)
    assert extract_onnx(
        chain, tmp_path / "part.onnx", inputs=["dead"], outputs=["deader"]
    ).inputs == ["dead", "unused"]


def test_extract_finds_a_type_that_inference_cannot(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[2] x) => (float[2] y)
    { a = com.microsoft.Gelu (x)  y = Neg (a) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    extract_onnx(tmp_path / "m.onnx", tmp_path / "part.onnx", inputs=["a"])
    assert run_onnx(tmp_path / "part.onnx", np.float32([1, 2, 3]))[0].tolist() == [-1, -2, -3]


def test_extract_suggests_near_names(chain, tmp_path):
    with pytest.raises(UsageError, match="Did you mean 'padded'"):
        extract_onnx(chain, tmp_path / "part.onnx", outputs=["paded"])
    with pytest.raises(UsageError, match="do not depend on 'window'"):
        extract_onnx(chain, tmp_path / "part.onnx", inputs=["window"], outputs=["up"])


def test_external_data_is_carried_over(tmp_path):
    (tmp_path / "new").mkdir()
    convert(DEPLOY, WEIGHTS, tmp_path / "m.onnx", external_data=True)
    upgrade_onnx(tmp_path / "m.onnx", tmp_path / "new" / "a.onnx", opset_version=21)
    extract_onnx(tmp_path / "m.onnx", tmp_path / "new" / "b.onnx", inputs=["data"])
    x = uniform(1, 1, 16, 16)
    expected = run_onnx(tmp_path / "m.onnx", x)[0]
    (tmp_path / "m.onnx.data").unlink()
    for name in ("a.onnx", "b.onnx"):
        assert_same(run_onnx(tmp_path / "new" / name, x)[0], expected)


@pytest.mark.parametrize(
    "location", ["../secret", "{root}/secret", pytest.param("link", marks=posix_only)]
)
def test_external_data_cannot_reach_outside_the_folder(location, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    convert(DEPLOY, WEIGHTS, folder / "m.onnx", external_data=True)
    (folder / "m.onnx.data").rename(tmp_path / "secret")
    (folder / "link").symlink_to(tmp_path / "secret")
    model = onnx.load(folder / "m.onnx", load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location.format(root=tmp_path) if entry.key == "location" else entry.value
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="outside its own folder"):
        extract_onnx(folder / "m.onnx", folder / "part.onnx")


def written(folder, text, domains=""):
    header = f'<ir_version: 8, opset_import: ["" : 13{domains}]>'
    onnx.save(onnx.parser.parse_model(header + text), folder / "m.onnx")
    return folder / "m.onnx"


def test_extract_keeps_what_a_branch_reads_from_outside(tmp_path):
    model = written(
        tmp_path,
        """g (float[2] x, bool c) => (float[2] y) <float[2] w = {10, 20}> {
            a = Relu (x)
            y = If (c) <then_branch = t () => (float[2] p) { p = Add (a, w) },
                        else_branch = e () => (float[2] q) { q = Neg (a) }>
        }""",
    )
    for inputs, expected in ((["x"], [10, 22]), (["a"], [9, 22])):
        extract_onnx(model, tmp_path / "part.onnx", inputs=inputs)
        [y] = run_onnx(tmp_path / "part.onnx", np.float32([-1, 2]), np.array(True))
        assert y.tolist() == expected


def test_extract_cuts_at_one_of_a_nodes_results(tmp_path):
    text = "g (float[2] x) => (float[1] y) { a, b = Split (x)  y = Sub (a, b) }"
    extract_onnx(written(tmp_path, text), tmp_path / "part.onnx", inputs=["a"])
    assert run_onnx(tmp_path / "part.onnx", np.float32([7]), np.float32([1, 2]))[0].tolist() == [5]


def test_sequences_are_compared_item_by_item(tmp_path, monkeypatch):
    text = "g (float[2] x, float[3] z) => (seq(float[N]) s) { s = SequenceConstruct (x, z) }"
    model, new = written(tmp_path, text), tmp_path / "new.onnx"
    assert extract_onnx(model, new).outputs == ["s"]
    assert upgrade_onnx(model, new, opset_version=17).max_error == 0
    wrong = onnx.load(model)
    wrong.graph.node[0].input.append("x")
    monkeypatch.setattr(onnx.version_converter, "convert_version", lambda *_: wrong)
    with pytest.raises(VerificationError, match="another length"):
        upgrade_onnx(model, new, opset_version=17)


def test_upgrade_keeps_what_local_functions_compute(tmp_path):
    text = """g (float[2] x) => (float[2] y) { a = my.F (x)  y = Neg (a) }
    <domain: "my", opset_import: ["" : 13]> F (a) => (b) { b = Relu (a) }"""
    upgrade_onnx(written(tmp_path, text, ', "my" : 1'), tmp_path / "new.onnx", opset_version=17)
    assert run_onnx(tmp_path / "new.onnx", np.float32([-1, 2]))[0].tolist() == [0, -2]


def test_a_file_that_onnxruntime_refuses_is_named_without_converts_flags(tmp_path, command):
    model = written(tmp_path, "g (float[2] x) => (float[2] y) { y = my.F (x) }", ', "my" : 1')
    outcome = command("extract", model, "-o", tmp_path / "new.onnx")
    assert (outcome.status, "--no-verify" in outcome.err) == (4, False)
    assert f"{model}: onnxruntime cannot load" in outcome.err


def test_the_output_cannot_be_a_sample(chain, tmp_path):
    np.save(tmp_path / "x.npy", X)
    with pytest.raises(UsageError, match="one of the inputs"):
        extract_onnx(chain, tmp_path / "x.npy", samples={"x": tmp_path / "x.npy"})


@pytest.mark.parametrize(
    ("scales", "rows"), [("0.4, 0.4", [0, 3]), ("0.4, 2", [0, 3]), ("2, 1", [0, 0, 1])]
)
def test_upgrade_keeps_the_rounding_of_opset_10s_nearest_resize(scales, rows, tmp_path):
    text = f"""<ir_version: 7, opset_import: ["" : 10]>
    g (float[1,1,7,7] x) => (float[?,?,?,?] y) <float[4] s = {{1, 1, {scales}}}>
    {{ y = Resize(x, s) }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "old.onnx")
    upgrade_onnx(tmp_path / "old.onnx", tmp_path / "new.onnx", opset_version=17)
    x = np.arange(49, dtype="f").reshape(1, 1, 7, 7) // 7
    assert run_onnx(tmp_path / "new.onnx", x)[0][0, 0, :3, 0].tolist() == rows
