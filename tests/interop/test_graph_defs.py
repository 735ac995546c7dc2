"""The calls of Dragon's 2019 exporter."""

import io

import numpy as np
import onnx
import pytest
from google.protobuf import descriptor_pb2, message_factory

import dragon_onnx
from dragon_onnx import ModelError, UsageError, make_value_info
from dragon_onnx import workspace as ws
from dragon_onnx.formats import schemas
from tests.support.models import CASES, graph_def, op
from tests.support.operators import assert_same, f32, node_types, run_onnx

X = {"x": make_value_info((1, 2))}
DENSE = graph_def(op("FullyConnected", "x w b", "h", num_output=2), op("Relu", "h", "y", slope=0.5))


def feed_dense():
    ws.FeedTensor("w", [[1, 2], [-3, -4]])
    ws.FeedTensor("b", [1, 1])


def export(graph, init_func=None, value_info=X, **options):
    return dragon_onnx.graph_def_to_onnx_model(
        graph, init_func, value_info=value_info, verbose=False, **options
    )


def names(infos):
    return [info.name for info in infos]


def test_graph_has_the_models_inputs_and_numbers(capsys):
    graph = dragon_onnx.graph_def_to_onnx_graph(DENSE, feed_dense, None, X, "mine")
    assert (graph.name, names(graph.input), names(graph.output)) == ("mine", ["x"], ["y"])
    assert "LeakyRelu" in capsys.readouterr().out
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8
    )
    assert_same(run_onnx(model, f32([[1, 1]]))[0], f32([[4, -3]]))


def test_arguments_and_the_callers_workspace_stay_as_they_are():
    graph, info = graph_def(op("Relu", "x", "x"), op("Exp", "x", "y"), op("Exp", "y", "y")), dict(X)
    before = graph.SerializeToString()
    with ws.Workspace().as_default() as callers:
        export(graph, feed_dense, info)
    assert (graph.SerializeToString(), info, callers.HasTensor("w")) == (before, X, False)


def test_the_originals_exceptions():
    with pytest.raises(ValueError, match="value_info"):
        export(DENSE, feed_dense, [1])
    with pytest.raises(ValueError, match="make_value_info"):
        export(DENSE, feed_dense, {"x": (1, 2, 3)})
    with pytest.raises(RuntimeError, match="Could not find value info of inputs: x"):
        export(DENSE, feed_dense, None)
    with pytest.raises(RuntimeError, match="Could not find value info of inputs: w, b"):
        export(DENSE)


def test_weights_and_scalars_in_value_info_stay_weights():
    graph = graph_def(op("FullyConnected", "x w b", "h", num_output=2), op("Mul", "h two", "y"))
    shapes = {"x": (1, 2), "w": (2, 2), "b": (2,), "two": (), "h": (1, 2), "y": (1, 2)}
    info = {name: make_value_info(shape) for name, shape in shapes.items()}
    model = export(graph, lambda: (feed_dense(), ws.FeedTensor("two", 2)), info)
    assert names(model.graph.input) == ["x"]
    assert_same(run_onnx(model, f32([[1, 1]]))[0], f32([[8, -12]]))


def test_enforce_no_running_reads_the_default_workspace_but_freezes_no_input():
    with ws.Workspace().as_default():
        feed_dense()
        ws.FeedTensor("x", [[7, 7]])
        model = export(DENSE, enforce_no_running=True)
        with pytest.raises(RuntimeError, match="value info of inputs: x"):
            export(DENSE, value_info=None, enforce_no_running=True)
    assert_same(run_onnx(model, f32([[1, 1]]))[0], f32([[4, -3]]))


def test_an_input_that_was_saved_with_the_weights_is_not_frozen():
    with pytest.raises(RuntimeError, match="value info of inputs: x"):
        export(DENSE, lambda: (feed_dense(), ws.FeedTensor("x", [[7, 7]])), None)


def test_a_described_tensor_that_becomes_a_constant_is_reported(caplog):
    info = X | {"gain": make_value_info(())}
    export(graph_def(op("Mul", "x gain", "y")), lambda: ws.FeedTensor("gain", 2), info)
    assert "'gain' is in value_info but has a value" in caplog.text
    model = export(graph_def(op("Mul", "x gain", "y"), inputs="x gain"), None, info)
    assert names(model.graph.input) == ["x", "gain"]


def test_an_output_cannot_take_an_inputs_old_name():
    with pytest.raises(UsageError, match="calls an input"):
        export(DENSE, feed_dense, input_names=["image"], output_names=["x"])


def test_python_floats_as_constants_become_float32():
    graph = dragon_onnx.graph_def_to_onnx_graph(
        graph_def(op("Sub", "x c", "y")), None, {"c": [1.0, 2.0]}, X, verbose=False
    )
    assert_same(onnx.numpy_helper.to_array(graph.initializer[0]), f32([1, 2]))


def test_a_weight_that_the_run_overwrote_is_refused():
    with ws.Workspace().as_default() as live:
        ws.FeedTensor("total", [[5, 5]])
    with pytest.raises(ModelError, match="overwrites 'total'"):
        export(graph_def(op("Add", "total x", "total")), workspace=live)


def test_constants_become_initializers():
    model = export(
        graph_def(op("Sub", "x c", "y")), constants={"c": f32([1, 2]), "spare": f32([3])}
    )
    assert names(model.graph.initializer) == ["c", "spare"]
    assert_same(run_onnx(model, f32([[1, 1]]))[0], f32([[0, -1]]))


def test_names_and_dynamic_axes():
    axes = {"image": {0: "batch"}, "score": {0: "batch"}}
    model = export(
        DENSE, feed_dense, input_names=["image"], output_names=["score"], dynamic_axes=axes
    )
    ends = [*model.graph.input, *model.graph.output]
    assert [(x.name, x.type.tensor_type.shape.dim[0].dim_param) for x in ends] == [
        ("image", "batch"),
        ("score", "batch"),
    ]
    assert run_onnx(model, np.ones((5, 2), np.float32))[0].shape == (5, 2)
    with pytest.raises(UsageError, match="must differ"):
        export(DENSE, feed_dense, input_names=["a"], output_names=["a"])


def test_an_opset_holds_for_its_own_call_only():
    class Old(dragon_onnx.DragonFrontend):
        target_opset_version = 9

    models = [
        export(DENSE, feed_dense, opset_version=11),
        Old.graph_def_to_onnx_model(DENSE, feed_dense, value_info=X, verbose=False),
        export(DENSE, feed_dense),
    ]
    assert [(m.opset_import[0].version, m.ir_version) for m in models] == [(11, 6), (9, 4), (17, 8)]


def test_a_frameworks_own_message_is_taken():
    """Its class comes from another pool, under Dragon's own package name."""
    file = descriptor_pb2.FileDescriptorProto()
    schemas.GraphDef.DESCRIPTOR.file.CopyToProto(file)
    file.name, file.package = "foreign/dragon.proto", "foreign"
    for field in (
        field for message in file.message_type for field in message.field if field.type_name
    ):
        field.type_name = field.type_name.replace(".dragon_onnx.dragon.", ".foreign.")
    foreign = message_factory.GetMessages([file])["foreign.GraphDef"].FromString(
        DENSE.SerializeToString()
    )
    assert export(foreign, feed_dense) == export(DENSE, feed_dense)


def test_export_to_a_path_and_to_a_file_object(tmp_path):
    (tmp_path / "g.metatxt").write_text(f'{DENSE}graph_type: ""')
    stream = io.BytesIO()
    dragon_onnx.export_from_graph_def(DENSE, stream, feed_dense, value_info=X, verbose=False)
    dragon_onnx.export_from_graph_text(
        tmp_path / "g.metatxt", tmp_path / "m.onnx", feed_dense, None, X, None, False
    )
    assert onnx.load(tmp_path / "m.onnx") == onnx.load_from_string(stream.getvalue())


def test_surgery_reaches_tensors_that_arguments_name():
    graph = graph_def(
        op("Reshape", "x", "a", dims_desc=["${ANCHOR}/n", "m"]),
        op("Reshape", "a", "b", shape_like="x"),
    )
    same = dragon_onnx.surgery_on_graph_def(
        graph, {"x": "in", "Op_1/n": "n", "a": "out"}, ["x"], ["a"]
    )
    assert same is graph
    assert (graph.input, graph.output, graph.op[1].input) == (["in"], ["out"], ["out"])
    assert (graph.op[0].arg[0].strings, graph.op[1].arg[0].s) == ([b"n", b"m"], b"in")


def test_native_run_graph():
    workspace, outputs, stored = dragon_onnx.native_run_graph(
        DENSE, {"x": f32([[1, 1]])}, ["b"], feed_dense
    )
    assert outputs[0].tolist() == outputs["y"].tolist() == [[4, -3]]
    assert workspace.FetchTensor("h").tolist() == [[4, -6]]
    assert [(t.name, onnx.numpy_helper.to_array(t).tolist()) for t in stored] == [("b", [1, 1])]


def test_get_nodes_def_translates_or_asks_for_folding():
    graph = graph_def(
        op("Relu", "x", "a", slope=0.25),
        op("Reshape", "x", "b", dims=[6]),
        op("Reshape", "x", "c", dims=[3, 2]),
        op("Shape", "x", "d"),
    )
    relu, first, second, shape = (
        dragon_onnx.get_nodes_def(x, {"x": (2, 3)}, ws.Workspace()) for x in graph.op
    )
    [node], constants = relu
    assert (node.op_type, node.input, node.output, node.attribute[0].f, constants) == (
        "LeakyRelu",
        ["x"],
        ["a"],
        0.25,
        None,
    )
    assert first[1][0].name != second[1][0].name
    assert shape == ([None], None)


@pytest.mark.parametrize(
    "path", ["dragon2019/activations/graph.metatxt", "dragon-ops/dynamic-sequence/graph.pb"]
)
def test_load_graph_def_gives_a_message_that_exports(path):
    graph = dragon_onnx.load_graph_def(CASES / path)
    assert len(graph.op) > 1
    assert dragon_onnx.inspect_model(graph).format == dragon_onnx.inspect_model(CASES / path).format


def test_convert_without_an_output_returns_the_model():
    weights = {"w": f32([[1, 2], [-3, -4]]), "b": f32([1, 1])}
    result = dragon_onnx.convert(DENSE, weights, inputs={"x": ("n", 2)})
    assert node_types(result.model) == ["Gemm", "LeakyRelu"]
    assert result.outputs == {"y": dragon_onnx.TensorInfo(("n", 2), "float32")}
    assert result.verification.input_shapes == [{"x": (2, 2)}, {"x": (3, 2)}, {"x": (1, 2)}]
