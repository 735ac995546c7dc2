"""Each row gives the nodes that must remain. `convert` verifies against the unoptimised run."""

import numpy as np
import pytest

from dragon_onnx import convert
from dragon_onnx.core.graph import constant
from dragon_onnx.export.optimize import optimize
from dragon_onnx.ops.activation import Relu, Softmax
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.elementwise import add, mul
from dragon_onnx.ops.joining import Pad, concat, crop_like, cut
from dragon_onnx.ops.linear import fully_connected
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, transpose
from tests.support.models import DEPLOY, WEIGHTS, conv, layer, uniform, write_net
from tests.support.operators import assert_same, export, graph_of, node_types, run_onnx

BN = [uniform(4), uniform(4, low=0.5, high=2), np.float32([2])]
BLOBS = {
    "c": [uniform(4, 4, 1, 1), uniform(4)],
    "d": [uniform(4, 2, 2, 2), uniform(4)],
    "ip": [uniform(4, 36), uniform(4)],
    "ipt": [uniform(36, 4)],
    "bn": BN,
    "scale": [uniform(4, seed=1), uniform(4, seed=2)],
    "bias": [uniform(4, seed=3)],
}


def chain(blob):
    return (
        layer("bn", "BatchNorm", blob, blob)
        + layer("scale", "Scale", blob, blob, "scale_param { bias_term: true }")
        + layer("bias", "Bias", blob, blob)
    )


def sharing(name, bottom):
    return conv(name, bottom, 4).replace(
        "convolution_param", 'param { name: "w" } param { name: "b" } convolution_param'
    )


DECONV = "convolution_param { num_output: 4 kernel_size: 2 stride: 2 group: 2 }"
TRANSPOSED = "inner_product_param { num_output: 4 transpose: true bias_term: false }"
NETS = {
    "into a convolution": (conv("c", "data", 4) + chain("c"), "Conv"),
    "into a grouped deconvolution": (
        layer("d", "Deconvolution", "data", None, DECONV) + chain("d"),
        "ConvTranspose",
    ),
    "into an inner product": (
        layer("ip", "InnerProduct", "data", None, "inner_product_param { num_output: 4 }")
        + chain("ip"),
        "Reshape Gemm",
    ),
    "into a transposed one": (
        layer("ipt", "InnerProduct", "data", None, TRANSPOSED) + chain("ipt"),
        "Reshape Gemm",
    ),
    "into one node": (layer("r", "ReLU", "data") + chain("r"), "Relu BatchNormalization"),
    "not past a second reader": (
        conv("c", "data", 4) + layer("bn", "BatchNorm", "c") + layer("sum", "Eltwise", "c bn"),
        "Conv BatchNormalization Add",
    ),
    "not into shared weights": (
        sharing("c", "data") + chain("c") + sharing("twin", "c"),
        "Conv BatchNormalization Conv",
    ),
    "identities": (
        layer("s", "Split", "data", "a b")
        + layer("drop", "Dropout", "a")
        + layer("one", "Concat", "b")
        + layer("e", "Eltwise", "drop one"),
        "Add",
    ),
    "reshapes": (
        layer("f", "Flatten", "data")
        + layer("r", "Reshape", "f", None, "reshape_param { shape { dim: 0 dim: 6 dim: 6 } }"),
        "Reshape",
    ),
}


@pytest.mark.parametrize("dynamic", [None, {"data": [0]}])
@pytest.mark.parametrize(("layers", "nodes"), NETS.values(), ids=list(NETS))
def test_caffe_nets(layers, nodes, dynamic, tmp_path):
    files = write_net(tmp_path, (2, 4, 3, 3), layers, weights=BLOBS)
    lean, plain = (convert(*files, dynamic_axes=dynamic, optimize=x).model for x in (True, False))
    assert node_types(lean) == nodes.split()
    assert_same(*(run_onnx(model, uniform(2, 4, 3, 3))[0] for model in (lean, plain)))


def nhwc_conv(x):
    return move_axis(
        Conv((1, 1), (1, 1), (0, 0), (0, 0))(
            move_axis(x, -1, 1), constant(uniform(4, x.shape[-1], 1, 1))
        ),
        1,
        -1,
    )


def squeeze_and_excite(x):
    y = nhwc_conv(x)
    gate = nhwc_conv(reshape(reduce("Mean", y, [1, 2]), (x.shape[0], 1, 1, 4)))
    return nhwc_conv(mul(y, gate))


GRAPHS = {
    "a pair": (lambda x: Relu()(transpose(transpose(x, [1, 2, 3, 0]), [3, 0, 1, 2])), "Relu"),
    "past an activation": (
        lambda x: nhwc_conv(Relu()(nhwc_conv(x))),
        "Transpose Conv Relu Conv Transpose",
    ),
    "past a join": (
        lambda x: nhwc_conv(concat([nhwc_conv(x), cut(nhwc_conv(x), 3, 1, None)], 3)),
        "Transpose Conv Conv Slice Concat Conv Transpose",
    ),
    "past a softmax": (
        lambda x: nhwc_conv(Softmax(3)(nhwc_conv(x))),
        "Transpose Conv Softmax Conv Transpose",
    ),
    "a bias": (lambda x: add(nhwc_conv(x), uniform(4)), "Transpose Conv Transpose"),
    "padding": (
        lambda x: nhwc_conv(Pad((0, 1, 0, 0), (0, 2, 1, 0))(nhwc_conv(x))),
        "Transpose Conv Conv Transpose",
    ),
    "a gate": (squeeze_and_excite, "Transpose Conv GlobalAveragePool Conv Mul Conv Transpose"),
    "into a dense": (
        lambda x: fully_connected(nhwc_conv(x), 1, constant(uniform(60, 2)), transposed=False),
        "Transpose Conv Reshape Gemm",
    ),
}


@pytest.mark.parametrize("free", [False, [0]])
@pytest.mark.parametrize(("build", "nodes"), GRAPHS.values(), ids=list(GRAPHS))
def test_transposes_cancel(build, nodes, free):
    x = uniform(2, 3, 5, 4)
    graph = graph_of(build, x, free=free)
    model = export(optimize(graph)[0])
    assert node_types(model) == nodes.split()
    assert_same(run_onnx(model, x)[0], run_onnx(export(graph), x)[0])


def test_a_free_size_survives_the_tensor_that_it_was_read_from():
    def build(x):
        small = mul(
            Conv((3, 3), (2, 2), (0, 0), (0, 0))(x, constant(uniform(2, 2, 3, 3))), uniform(2, 1, 1)
        )
        return [small, flatten(crop_like(x, small.shape, 2, [1]))]

    graph, other = graph_of(build, uniform(1, 2, 7, 7), free=[2, 3]), uniform(1, 2, 12, 9)
    model = export(optimize(graph)[0])
    assert node_types(model).count("Conv") == 1
    assert_same(run_onnx(model, other)[1], other[:, :, 1:6, 1:5].ravel())


def test_equal_small_constants_are_stored_once():
    graph = graph_of(lambda x: mul(Relu()(mul(x, 3)), 3), uniform(2))
    assert len(export(optimize(graph)[0]).graph.initializer) == 1


def test_nodes_keep_their_layers_names():
    nodes = convert(DEPLOY, WEIGHTS).model.graph.node
    assert [node.name for node in nodes[:5]] == ["conv1", "relu1", "pool1", "conv2", "relu2"]


@pytest.mark.parametrize("dynamic", [None, {"data": [0, 2, 3]}])
@pytest.mark.parametrize(
    ("channels", "kernel", "pad", "height"),
    [(1, 3, 1, 256), (1, 3, 0, 257), (1, 5, 2, 259), (3, 7, 3, 256), (3, 7, 2, 257)],
)
def test_a_strided_convolution_reads_pixels_in_blocks(
    channels, kernel, pad, height, dynamic, tmp_path
):
    first = conv("c", "data", 2, kernel, f"stride: 2 pad: {pad}")
    weights = {"c": [uniform(2, channels, kernel, kernel), uniform(2)]}
    files = write_net(tmp_path, (1, channels, height, 256), first, weights=weights)
    model, plain = (convert(*files, dynamic_axes=dynamic, target=x).model for x in ("opencv", None))
    assert "SpaceToDepth" not in node_types(plain)
    may_overhang = dynamic and kernel - 2 * pad > 1  # its padding then depends on the size
    assert node_types(model)[-2:] == ["Pad" if may_overhang else "SpaceToDepth", "Conv"]
    for images, *sides in [(1, 6, 9), (2, 7, 8)] if dynamic else [(1, height, 256)]:
        x = uniform(images, channels, *sides)
        assert_same(run_onnx(model, x)[0], run_onnx(plain, x)[0])


@pytest.mark.parametrize(("kernel", "groups"), [(3, 1), (7, 3)])
def test_a_small_or_grouped_kernel_reads_colour_pixels_as_they_are(kernel, groups, tmp_path):
    first = conv("c", "data", 3, kernel, f"stride: 2 group: {groups}")
    weights = {"c": [uniform(3, 3 // groups, kernel, kernel), uniform(3)]}
    files = write_net(tmp_path, (1, 3, 256, 256), first, weights=weights)
    assert node_types(convert(*files, target="opencv").model) == ["Conv"]


def test_a_scale_and_a_shift_of_rows_stay_two_vectors():
    graph = graph_of(lambda x: add(mul(x, uniform(5)), uniform(5, seed=1)), uniform(2, 5))
    assert node_types(export(optimize(graph)[0])) == ["Mul", "Add"]
