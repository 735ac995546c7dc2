"""Python layers under their three protocols, and what is refused."""

import sys
import textwrap

import numpy as np
import pytest

from dragon_onnx import ModelError, VerificationError, convert
from dragon_onnx.formats import schemas
from dragon_onnx.tracing import ufuncs
from tests.support.models import graph_def, layer, op, write_net
from tests.support.operators import assert_same, f32, run_onnx

X = f32([[1, -2], [-3, 4]])
RUN = """\
import random
import numpy as np
import dragon.core.workspace as ws

class Op(object):
    def run(self, inputs, outputs):
        x, c = map(ws.FetchTensor, inputs)
{body}
        ws.FeedTensor(outputs[0], y)
"""


def run_op(folder, body, **options):
    """The body, from line 8 on, makes y of the input x and of c, which is a weight by default."""
    (folder / "mine.py").write_text(RUN.format(body=textwrap.indent(body, " " * 8)))
    graph = graph_def(op("Run", "x c", "y", module="mine", op="Op"))
    return convert(
        graph, {"c": f32([2, 4])}, **{"inputs": {"x": X.shape}, "python_path": folder} | options
    )


REFUSED = {
    "a branch": ("y = x if x.sum() > 0 else -x", "branches on a value"),
    "a mask's size": ("y = x[x > 0]", "depends on the values"),
    "nonzero": ("y = np.nonzero(x)[0]", "depends on the values"),
    "where": ("y = np.where(x > 0)[0]", "depends on the values"),
    "a view that is not followed": (
        "z = np.zeros(2); y = z.view(); z[:] = x[0]",
        "view that is not supported",
    ),
    "a view from einsum": ("y = np.einsum('ij->ji', x); y[0] = 1", "view that is not supported"),
    "an attribute": ("y = x.copy(); y.real = 0", "assigns to an array's .real"),
    "a size from values": ("y = x.reshape(x.argmax() + 0, -1)", "depends on the values"),
    "the framework": ("import caffe; y = caffe.Net('a')", "uses caffe.Net"),
    "a slice's end": ("y = x[: x.argmax()]", "depends on the values"),
    "a number": ("y = c * float(x[0, 0])", "read as a Python number"),
    "a list": ("y = x.tolist()", ".tolist is not supported"),
    "compiled code": ("import math; y = c * math.exp(x[0, 0])", "read as a Python number"),
    "bytes": ("import zlib; y = zlib.crc32(x.tobytes())", ".tobytes is not supported"),
    "an unknown function": ("y = np.linalg.inv(x)", "numpy.inv is not supported"),
    "an unknown argument": ("y = np.sum(x, where=x > 0)", "not supported with these arguments"),
    "randomness": ("y = x + np.random.rand(2)", "random numbers"),
    "Python's randomness": ("y = x * random.random()", "random numbers"),
    "a swallowed refusal": (
        "y = c\ntry: y = c * int(x.max())\nexcept Exception: pass",
        "read as a Python number",
    ),
    "another tensor": ("y = ws.FetchTensor('other')", "not among its inputs"),
}


@pytest.mark.parametrize(("body", "reason"), REFUSED.values(), ids=list(REFUSED))
def test_refusal_names_the_line_and_the_ways_out(body, reason, tmp_path):
    with pytest.raises(ModelError) as caught:
        run_op(tmp_path, body, verify=False)
    lines = body.split("\n")
    culprit = len(lines) // 2
    for part in (
        reason,
        f"mine.py, line {8 + culprit}: {lines[culprit]}",
        "--constant",
        "--output",
        "--plugin",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        "y = [i for i in range(x.shape[0])]",
        "y = x * len(x)",
        "y = x if x.shape[0] % 2 == 0 else c",
        "y = x if x[1:].shape[0] else c",
        "y = x * int(x.shape[0])",
        "y = x if x.shape[0] > 1 else c",
    ],
)
def test_a_dynamic_size_is_not_baked_in(body, tmp_path):
    run_op(tmp_path, body)
    with pytest.raises(ModelError, match=r"dynamic size.*line 8"):
        run_op(tmp_path, body, dynamic_axes={"x": [0]}, verify=False)


def test_a_constant_lets_an_anchor_layer_fold(tmp_path):
    body = "y = [[i / float(c[1]) for i in range(x.shape[1])]]"
    inputs = {"x": X.shape, "c": (2,)}
    with pytest.raises(ModelError, match="--constant"):
        run_op(tmp_path, body, inputs=inputs)
    result = run_op(tmp_path, body, inputs=inputs, constants={"c": [1, 8]})
    assert (result.folded, run_onnx(result.model, X)[0].tolist()) == (["Op_1"], [[0, 0.125]])


def test_an_error_in_the_code_is_reported_with_its_line(tmp_path):
    with pytest.raises(ModelError, match=r"raised KeyError.*mine.py, line 8"):
        run_op(tmp_path, "y = {}['k']")


def test_verification_runs_the_real_code(tmp_path, monkeypatch):
    monkeypatch.setitem(ufuncs._NAMED, "sin", "Cos")
    with pytest.raises(VerificationError, match="'Op_1'"):
        run_op(tmp_path, "y = np.sin(x)")


def test_nothing_is_left_in_the_process_or_the_folder(tmp_path):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers" / "__init__.py").write_text("from .boxes import widen")
    (tmp_path / "helpers" / "boxes.py").write_text(
        "from numpy import zeros\nimport numpy as np\ndef widen(x):\n    y = zeros((2, 3), "
        "np.float)\n    y[:, 1:] = x\n    return y"
    )
    run_op(tmp_path, "y = x")
    before = (
        {
            name: sys.modules.get(name)
            for name in ("caffe", "dragon", "dragon.core", "mine", "helpers")
        },
        list(sys.path),
    )
    result = run_op(tmp_path, "import caffe, helpers; y = helpers.widen(x)")
    assert run_onnx(result.model, X)[0].tolist() == [[0, 1, -2], [0, -3, 4]]
    assert ({name: sys.modules.get(name) for name in before[0]}, sys.path) == before
    assert "mine" not in sys.modules
    assert not list(tmp_path.rglob("__pycache__"))


def test_dragon_030s_python_plugin(tmp_path):
    (tmp_path / "mine.py").write_text(
        textwrap.dedent("""\
        import dragon
        class Op:
            def setup(self, inputs, outputs):
                self.factor = float(self.kwargs_str)
            def forward(self, inputs, outputs):
                ws = dragon.get_workspace()
                x = ws.get_tensor(inputs[0])
                ws.create_tensor(outputs[0]).FromNumpy(x.ToNumpy() * self.factor + x.dims[1], True)
        """)
    )
    graph = graph_def(
        op("PythonPlugin", "x", "y", module_name="mine", class_name="Op", kwargs_str="3"),
        schema=schemas.GraphDef030,
    )
    assert_same(
        run_onnx(convert(graph, inputs={"x": X.shape}, python_path=tmp_path).model, X)[0], X * 3 + 2
    )


@pytest.mark.parametrize(
    "making",
    ["y = np.zeros(x.shape, 'f'); t.FromNumpy(y)", "y = t.FromShape(x.shape, 'float32').ToNumpy()"],
)
def test_dragon_030s_tensor_shares_memory_with_its_array(making, tmp_path):
    (tmp_path / "mine.py").write_text(
        textwrap.dedent(f"""\
        import dragon, numpy as np
        class Op:
            def forward(self, inputs, outputs):
                ws = dragon.get_workspace()
                x, t = ws.get_tensor(inputs[0]).ToNumpy(), ws.create_tensor(outputs[0])
                {making}
                y[...] = -x
        """)
    )
    graph = graph_def(
        op("PythonPlugin", "x", "y", module_name="mine", class_name="Op"),
        schema=schemas.GraphDef030,
    )
    model = convert(graph, inputs={"x": ("n", 2)}, python_path=tmp_path).model
    assert_same(run_onnx(model, X)[0], -X)


def caffe_layer(folder, methods, top="y", weights=None, **options):
    source = "import caffe\nimport numpy as np\nclass L(caffe.Layer):\n"
    (folder / "mine.py").write_text(source + textwrap.indent(textwrap.dedent(methods), "    "))
    python = layer("py", "Python", "a", top, 'python_param { module: "mine" layer: "L" }')
    return convert(
        *write_net(folder, X.shape, layer("a", "AbsVal", "data"), python, weights=weights),
        python_path=folder,
        **options,
    )


def test_a_caffe_layer_with_its_own_weights_and_a_dynamic_batch(tmp_path):
    methods = """
    def setup(self, bottom, top):
        assert self.phase == caffe.TEST
        self.blobs.add_blob(bottom[0].channels)
    def forward(self, bottom, top):
        top[0].reshape(bottom[0].num, 3)
        top[0].data[:, 2] = 0
        top[0].data[:, :2] = bottom[0].data * self.blobs[0].data
        top[0].data += 1
    """
    result = caffe_layer(
        tmp_path, methods, weights={"py": [f32([2, 3])]}, dynamic_axes={"data": [0]}
    )
    assert run_onnx(result.model, f32([[1, -2]]))[0].tolist() == [[3, 7, 1]]


def test_a_caffe_layer_may_change_its_bottom_only_in_place(tmp_path):
    methods = """
    def forward(self, bottom, top):
        bottom[0].data[0] *= 2
        top[0].reshape(2, 2)
        top[0].data[...] = bottom[0].data
    """
    assert run_onnx(caffe_layer(tmp_path, methods, top="a").model, X)[0].tolist() == [
        [2, 4],
        [3, 4],
    ]
    with pytest.raises(ModelError, match="changes its input 'a'"):
        caffe_layer(tmp_path, methods)


def test_compiled_code_may_still_work_on_constants(tmp_path):
    result = run_op(tmp_path, "y = x + memoryview(np.ones(2, np.float32) * c)[1]")
    assert_same(run_onnx(result.model, X)[0], X + np.float32(4))


def test_a_folded_result_is_compared_with_a_real_run(tmp_path):
    with pytest.raises(ModelError, match="seemed constant"):
        run_op(tmp_path, "y = c * len(str(x))")


def test_a_helper_on_a_folder_that_the_code_adds_is_traced_and_forgotten(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "doubling.py").write_text(
        "import numpy as np\ndef f(x):\n    y = np.zeros((2, 2))\n    y[:] = 2 * x\n    return y"
    )
    body = f"import sys; sys.path.insert(0, {str(tmp_path / 'lib')!r})\n"
    before = list(sys.path)
    result = run_op(tmp_path, body + "import doubling; y = doubling.f(x)")
    assert run_onnx(result.model, X)[0].tolist() == (2 * X).tolist()
    assert (sys.path, "doubling" in sys.modules) == (before, False)


def test_parts_of_the_framework_may_be_imported_if_they_are_not_used(tmp_path):
    body = "import caffe.io, dragon.ops; from caffe.proto import caffe_pb2; caffe.set_mode_cpu()"
    assert_same(run_onnx(run_op(tmp_path, body + "; y = -x").model, X)[0], -X)
