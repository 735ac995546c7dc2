"""Lambda layers from every Python: what is read, what is refused, and the limits."""

import base64
import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dragon_onnx
from dragon_onnx import ModelError
from dragon_onnx.formats.bytecode import read_function
from tests.frontends.keras.code import snippets
from tests.frontends.keras.code.models import X, lambda_layer, layer, result_of, write

COMPILED = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parent / "compiled").glob("*.json"))
}
VERSIONS = ["2.7", *(f"3.{minor}" for minor in range(5, 15))]
IN_PYTHON2 = {"division": X[:, :, :3] * 3, "rounding": X * 10.5, "shadowed": X * 20 + 4}


def expected(name, version):
    if version == "2.7" and name in IN_PYTHON2:
        return IN_PYTHON2[name]
    return snippets.function_of(snippets.SOURCES[name], {"np": np})(X)


def refusal_of(path, **options):
    with pytest.raises(ModelError) as caught:
        dragon_onnx.convert(path, **options)
    [problem] = caught.value.problems
    return problem


def with_bytes(data):
    return lambda_layer([base64.b64encode(data).decode(), None, None])


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", snippets.SOURCES)
def test_each_pythons_code_gives_what_numpy_does(name, version, tmp_path):
    path = write(tmp_path, lambda_layer(COMPILED[version][name]))
    assert_allclose(result_of(path, verify=False), expected(name, version), 1e-5, 1e-5)


@pytest.mark.parametrize("version", VERSIONS)
def test_code_that_keras_damaged_on_windows_is_mended(version, tmp_path):
    code, *rest = COMPILED[version]["statements"]
    damaged = base64.b64encode(base64.b64decode(code).replace(b"\\", b"/")).decode()
    path = write(tmp_path, lambda_layer([damaged, *rest]))
    assert_allclose(result_of(path), expected("statements", version), 1e-5, 1e-5)


def saved_from(file, source):
    """Return a Lambda as Keras stores it on Windows."""
    names = {}
    exec(compile(source, file, "exec"), names)
    code, *rest = snippets.stored(names["f"])
    changed = base64.b64decode(code).replace(b"\\", b"/")
    return lambda_layer([base64.b64encode(changed).decode(), *rest])


@pytest.mark.parametrize(
    "file", ["C:\\work\\train.py", "train.py", "<ipython-input-3-0a1b>", "\\\\host\\share\\a.py"]
)
@pytest.mark.parametrize(("number", "stored"), [(92, 47), (112.0, 15.5), (92 << 30, 47 << 30)])
def test_a_number_that_windows_may_have_changed_is_refused(file, number, stored, tmp_path):
    problem = refusal_of(write(tmp_path, saved_from(file, f"f = lambda x: x + {number}")))
    assert (problem.code, f"number {stored} " in problem.message) == ("ambiguous", True)


def test_an_instruction_that_windows_may_have_changed_is_refused(tmp_path):
    names = [f"v{n}" for n in range(1, 93)]
    source = f"def f(x):\n {' = '.join(names[:46])} = x\n {' = '.join(names[46:])} = 2\n"
    path = write(tmp_path, saved_from("train.py", f"{source} v92 = 3\n return x * v91 * v47"))
    assert refusal_of(path).code == "ambiguous"


@pytest.mark.parametrize(("file", "version"), [("/work/a.py", "2.15.0"), ("a.py", "2.2.4")])
def test_a_number_is_trusted_if_windows_cannot_have_changed_it(file, version, tmp_path):
    path = write(tmp_path, saved_from(file, "f = lambda x: x + 47"), version=version)
    assert_allclose(result_of(path), X + 47, 1e-6)


PYTHONS_RULES = [
    "f = lambda x, n=8: x / (1 << n) + (n >> 1)",
    "f = lambda x: sum(g(x) for g in (lambda y: y * i for i in range(3)))",
    "def f(x):\n z = zip([1, 2], [3, 4])\n return x * len(list(z)) + len(list(z))",
    "def f(x):\n g = (n for n in (0, 2, 5))\n return x * any(g) + sum(g)",
    "def f(x):\n a = [1]\n for n in a:\n  if n < 4: a.append(n + 1)\n return x * sum(a)",
    "f = lambda x, name='float32': x * ('float' in name) + (range(2) == [0, 1])",
    "f = lambda x, w=(1, 2): x * (w == (1, 3)) + isinstance(w, (list, tuple)) + len(w + (3,))",
    "f = lambda x, w=[1, 2]: x * (w == [1, 2]) + ([5] + w)[1]",
    "f = lambda x, n=2.5: x * round(n) + round(n / 7, 2)",
    "f = lambda x: x * int(np.array([0.7], float)[0] * 100000000) / 1e8",
]


@pytest.mark.parametrize("source", PYTHONS_RULES)
def test_code_follows_pythons_own_rules(source, tmp_path):
    wanted = snippets.function_of(source, {"np": np})(X)
    assert_allclose(result_of(write(tmp_path, lambda_layer(source))), wanted, 1e-6, 1e-6)


def test_arguments_may_have_the_names_of_a_slices_parts(tmp_path):
    source = "f = lambda x, start, stop, step: x[:, start:stop:step]"
    mine = lambda_layer(source, arguments={"start": 1, "stop": None, "step": 2})
    assert_allclose(result_of(write(tmp_path, mine)), X[:, 1::2])


def side_by_side(folder, *functions, version="2.15.0"):
    """Write a functional model that gives its input to each function."""
    first = layer("InputLayer", name="x", batch_input_shape=(None, 4, 6), dtype="float32")
    layers = [
        layer("Lambda", name=f"y{i}", function=snippets.stored(f), function_type="lambda")
        | {"inbound_nodes": [[["x", 0, 0, {}]]]}
        for i, f in enumerate(functions)
    ]
    ends = [[x["config"]["name"], 0, 0] for x in layers]
    config = {"layers": [first, *layers], "input_layers": [["x", 0, 0]], "output_layers": ends}
    model = {"class_name": "Model", "config": {"name": "model", **config}}
    path = folder / "model.json"
    path.write_text(json.dumps(model | {"keras_version": version, "backend": "tensorflow"}))
    return path


def test_an_input_that_may_have_been_a_list_of_one_is_refused(tmp_path):
    path = side_by_side(tmp_path, lambda x: x[0] * 2)
    assert "a list of one tensor" in refusal_of(path).message
    assert_allclose(result_of(path, inputs={"x": X.shape}), X[0] * 2)
    assert_allclose(result_of(side_by_side(tmp_path, lambda x: x - x[0])), X - X[0])


def test_a_loops_variable_that_the_file_has_lost_is_refused(tmp_path):
    late = [lambda x: x[:, i] for i in range(3)]  # noqa: B023
    with pytest.raises(ModelError, match="made in a loop"):
        dragon_onnx.convert(side_by_side(tmp_path, *late, version="2.2.4"))
    assert_allclose(result_of(side_by_side(tmp_path, *late)), X[:, 2])
    own = [(lambda n: lambda x: x[:, n])(i) for i in range(3)]
    assert_allclose(result_of(side_by_side(tmp_path, *own, version="2.2.4")), X[:, 0])


def test_an_integer_to_a_negative_dynamic_size_is_refused(tmp_path):
    path = write(tmp_path, lambda_layer("f = lambda x: x * 2 ** -x.shape[0]"), version="3.8.0")
    path.write_text(path.read_text().replace('"tensorflow"', '"jax"'))
    assert "Write 2.0" in refusal_of(path).message


@pytest.mark.parametrize(
    ("factor", "at_90"), [("n * 0.7 // 1", 62), ("n / 3 * 3 // 1", 90), ("n * 0.1 == 9", 1)]
)
def test_rounding_a_fraction_of_a_dynamic_size_is_refused(factor, at_90, tmp_path):
    source = f"def f(x):\n n = x.shape[0]\n return x * ({factor})"
    path = write(tmp_path, lambda_layer(source), version="3.8.0")
    path.write_text(path.read_text().replace('"tensorflow"', '"jax"'))
    assert "fix the size with --input" in refusal_of(path).message
    x = np.ones((90, 4, 6), np.float32)
    assert_allclose(result_of(path, x, inputs={"x": x.shape}), x * at_90)


def test_bytes_are_refused(tmp_path):
    stored = {"w": {"class_name": "__bytes__", "config": {"value": "abcde"}}}
    mine = lambda_layer("f = lambda x, w: x * len(w)", arguments=stored)
    assert "bytes" in refusal_of(write(tmp_path, mine)).message


def test_arguments_override_defaults(tmp_path):
    mine = lambda_layer("f = lambda x, a=2, b=3: x * a + b", arguments={"b": 7})
    assert_allclose(result_of(write(tmp_path, mine)), X * 2 + 7, 1e-6)


def test_sizes_stay_dynamic(tmp_path):
    source = "f = lambda x: K.reshape(x, (K.shape(x)[0], x.shape[1] * 2, 3))[:, : x.shape[1]]"
    path = write(tmp_path, lambda_layer(source), shape=(None, None, 6))
    for x in (X, X[:1, :3]):
        assert_allclose(result_of(path, x), x.reshape(len(x), -1, 3)[:, : x.shape[1]])


REFUSED = {  # the source: words of the message
    "lambda x: K.sum(x / SCALE, axis=1)": "global 'SCALE'.*lambda x: K.sum\\(x / SCALE, axis=1\\)",
    "lambda x: tf.signal.fft(x[:, 1:]) + 1": "tf.signal.fft.*tf.signal.fft\\(x\\[:, 1:\\]\\) \\+ 1",
    "lambda x: x if K.sum(x) > 0 else -x": "branches on a value.*if K.sum\\(x\\) > 0",
    "lambda x: x + K.random_normal(K.shape(x))": "random values.*K.random_normal",
    "lambda x: tf.matmul(x, x, a_is_sparse=2)": "'a_is_sparse' is not supported",
    "lambda x: K.sum(x, axis=K.shape(x)[0])": "must be a constant",
    "0\ndef f(x):\n with tf.name_scope('a'): return x": "not read",
    "lambda x: K.square(x > 0)": "cannot take a tensor of bool",
    "lambda x: tf.concat(1, [x, x])": "must be a list of tensors",
    "lambda x: tf.linalg.inv(x)": "tf.inv, which is not supported",
    "lambda x: tf.linalg.transpose(x)": "tf.linalg.transpose, which is not supported",
    "lambda x: tf.maximum(K.cast(x, 'uint8'), -1)": "constant -1 does not fit into uint8",
    "lambda x: K.cast(x, 'int32') * np.array([0.5])": "mixes a tensor of whole numbers",
    "lambda x: sum(x, 1)": "imported function",
    "lambda x: ktf.sqrt(x)": "may be either",
    "lambda x: keras.layers.Dense(2)(x)": "keras.layers.Dense",
    "lambda x: K.dropout(x, 0.5)": "random values",
    "lambda x: ops.abs(x)": "global 'ops'",
    "lambda x, n: x * n": "argument 'n'",
    "lambda x: x * [n for n in {8, 1, 2}][0]": "order of a dict or a set",
    "lambda x, d={'b': 1, 'a': 2}: x * d[list(d)[0]]": "order of a dict or a set",
    "lambda x, seen=[]: seen.append(1) or x * len(seen)": "its next call would see",
    "lambda x, w=[0.5]: x * (w * 2)[0]": "uses \\* on a list.*may have been an array",
    "lambda x, w=[0.5]: x * (w + w)[0]": "uses \\+ on a list.*may have been an array",
    "lambda x, w=[0.5]: x * (w == 0.5)": "uses == on a list.*may have been an array",
    "lambda x, w=(1, 2): x * (w == (1, 2))": "was a tuple",
    "lambda x, w=(1, 2): x * (w[1:] in [(2,), (3,)])": "was a tuple",
    "lambda x, w=(1, 2): x * isinstance(w, tuple)": "was a tuple",
    "lambda x, w={1: 2}: x * w.get(1, 5)": "every key as a string",
    "lambda x: x * (x.dtype == float)": "compares types",
    "lambda x: x * (x.dtype == 'float')": "compares types",
    "lambda x: x * (K.dtype(x) == np.float32)": "compares types",
    "lambda x: x * (np.uint8(200) + 100)": "NumPy 1 and 2",
    "lambda x, n=-8: x * n**0.5": "complex number",
    "lambda x: x << 1": "TypeError",
    "lambda x: 3": "not a tensor",
    "lambda x: open('made', 'w')": "uses open",
    "lambda x: __import__('os').mkdir('made')": "uses __import__",
    "lambda x: np.save('made', [1])": "np.save",
    "lambda x: x.__class__": "attribute '__class__'",
    "lambda x: x.tensor": "attribute 'tensor'",
    "lambda x: K._extras": "attribute '_extras'",
    "lambda x: np.array([1]).tofile('made')": "attribute 'tofile'",
    "0\ndef f(x):\n import os\n os.mkdir('made')": "imports os",
}


@pytest.mark.parametrize(("source", "words"), REFUSED.items())
def test_a_refusal_shows_the_layer_the_code_and_a_plugin(source, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path, lambda_layer(f"f = {source}"))
    with pytest.raises(ModelError, match=f"(?s)'mine'.*{words}.*keras_layer\\('mine'\\)"):
        dragon_onnx.convert(path)
    assert list(tmp_path.iterdir()) == [path]


def test_the_offered_plugin_works_once_it_is_filled_in(tmp_path):
    path = write(tmp_path, lambda_layer("f = lambda x: x / SCALE"))
    line = refusal_of(path).next_step.split("`")[1]
    (tmp_path / "mine.py").write_text(line.replace("...", "x / 4"))
    assert_allclose(result_of(path, plugins=[tmp_path / "mine.py"]), X / 4)


def test_what_differs_between_tensorflow_1_and_2_is_asked(tmp_path):
    mine = lambda_layer("f = lambda x: tf.image.resize(x, (1, 4))")
    path = write(tmp_path, mine, version="2.2.4-tf", shape=(None, 1, 2, 1))
    assert refusal_of(path).code == "ambiguous"
    x = np.float32([0, 4]).reshape(1, 1, 2, 1)
    assert_allclose(result_of(path, x, keras_version="tf1.15").ravel(), [0, 2, 4, 4])
    assert_allclose(result_of(path, x, keras_version="tf2.1").ravel(), [0, 1, 3, 4])


def test_ktf_is_tensorflow_where_the_backend_has_no_such_name(tmp_path):
    mine = lambda_layer("f = lambda x: ktf.image.resize_images(x, (1, 4))")
    path = write(tmp_path, mine, version="2.1.5", shape=(None, 1, 2, 1))
    assert_allclose(result_of(path, np.float32([[[[0], [4]]]])).ravel(), [0, 2, 4, 4])


def from_file(file, name):
    """Return a Lambda whose function has a name and a file, and code that is of no use."""
    names = {}
    exec(compile(f"def {name}(x, *rest): return helper(x)", file, "exec"), names)
    return lambda_layer(snippets.stored(names[name]))


def test_a_stock_function_is_known_by_its_file(tmp_path):
    file = "/env/site-packages/keras/src/applications/xception.py"
    path = write(tmp_path, from_file(file, "preprocess_input"))
    assert_allclose(result_of(path), X / 127.5 - 1, 1e-6)
    path = write(tmp_path, from_file(file.replace("site-packages", "mine"), "preprocess_input"))
    assert "global 'helper'" in refusal_of(path).message
    file = "/env/site-packages/tensorflow/python/util/traceback_utils.py"
    path = write(tmp_path, from_file(file, "error_handler"))
    assert "does not record which" in refusal_of(path).message


def test_the_data_format_is_not_assumed_beside_channels_first(tmp_path):
    mine = lambda_layer("f = lambda x: x if K.image_data_format() == 'channels_last' else -x")
    assert_allclose(result_of(write(tmp_path, mine)), X)
    flatten = layer("Flatten", data_format="channels_first")
    assert refusal_of(write(tmp_path, mine, flatten)).code == "ambiguous"


BEYOND_LIMITS = [
    "def f(x):\n while x is not None: pass",
    "def f(x):\n g = lambda h: h(h)\n return g(g)",
    "def f(x, n=9):\n return x * n ** n ** n ** n",
    "def f(x, n=10):\n return 1 << n ** 12",
    "def f(x):\n def g():\n  while x is not None: yield 1\n return list(g())",
    "def f(x):\n z = range(60000)\n for i in range(150): z = enumerate(z)\n return list(z)",
    "def f(x, n=10):\n return [0] * n ** 12",
    "def f(x, n=10):\n return list(range(n ** 12))",
    "def f(x):\n return np.zeros((100000, 100000))",
    "def f(x):\n return np.ones((60000, 1)) * np.ones(60000)",
    "def f(x):\n a = [x]\n for i in range(99): a = [a, a]\n return a",
    "def f(x):\n a = []\n a.append(a)\n return a",
    "def f(x):\n n = 3\n for i in range(99): n = n * n\n return x",
    "def f(x):\n" + " x = x + x\n" * 3000 + " return x",
    "def f(x):\n return tf.unstack(x, 10**9)",
    "def f(x):\n return tf.split(tf.zeros([10**9]), 10**9)",
    "def f(x):\n return K.reshape(x, [-1] + [1] * 40)",
    "def f(x):\n for i in range(99): x = sum([x] * 999)\n return x",
    "def f(x):\n return x * int(K.sum(K.cumsum(K.ones((10**6, 10**6)))))",
    "def f(x):\n return tf.image.resize_area(x[..., None], (10**9, 1))",
    "def f(x):\n return tf.image.resize(tf.zeros((1, 50000, 1, 1)), (50000, 1), 'bicubic')",
    f"def f(x):\n return x, {'a' * 300_000!r}",
]


@pytest.mark.parametrize("source", BEYOND_LIMITS, ids=range(len(BEYOND_LIMITS)))
def test_code_beyond_a_limit_is_refused(source, tmp_path):
    assert refusal_of(write(tmp_path, lambda_layer(source))).code == "above-limit"


def test_marshalled_data_beyond_a_limit_is_refused(tmp_path):
    nested = b")\x01" * 1000 + b"N"
    doubling = b"(\x28\0\0\0\xa9\0" + b"".join(
        b"\xa9\x02" + (b"r" + n.to_bytes(4, "little")) * 2 for n in range(39)
    )
    for data in (nested, doubling):
        assert refusal_of(write(tmp_path, with_bytes(data))).code == "above-limit"


@pytest.mark.parametrize(
    "function", [None, 3, [], ["!", None, None], ["", 1, 2], {"config": {}}, ["é\0", None, None]]
)
def test_a_function_that_keras_would_not_store_is_refused(function, tmp_path):
    mine = layer("Lambda", function=function, function_type="lambda")
    assert refusal_of(write(tmp_path, mine)).code == "damaged-file"


def damaged(data, generator):
    data, place = bytearray(data), generator.randrange(len(data))
    if generator.random() < 0.1:
        return bytes(data[:place])
    for _ in range(generator.choice((1, 1, 2, 4))):
        place = generator.randrange(len(data) * 2 // 3)
        data[place] = generator.choice((generator.randrange(256), data[place] ^ 1, 0, 1, 2))
    return bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_damaged_code_is_read_or_refused(version, tmp_path):
    generator, outcomes = random.Random(version), set()
    for name in sorted(set(snippets.SOURCES) - {"long"}) * 8:
        code, *rest = COMPILED[version][name]
        data = damaged(base64.b64decode(code), generator)
        outcome = "unreadable"
        with suppress(ModelError):
            read_function(data)
            outcome = "refused"
            path = write(tmp_path, lambda_layer([base64.b64encode(data).decode(), *rest]))
            dragon_onnx.convert(path, verify=False)
            outcome = "converted"
        outcomes.add(outcome)
    assert outcomes == {"unreadable", "refused", "converted"}


def test_resizing_asks_which_tensorflow_if_the_code_belongs_to_no_module(tmp_path):
    mine = lambda_layer("f = lambda x: tf.image.resize(x, (1, 4))", module=None)
    path, imports = write(tmp_path, mine, shape=(None, 1, 2, 1)), tmp_path / "imports.py"
    assert refusal_of(path).code == "ambiguous"
    x = np.float32([0, 4]).reshape(1, 1, 2, 1)
    for module, wanted in (("tensorflow.compat.v1", [0, 2, 4, 4]), ("tensorflow", [0, 1, 3, 4])):
        imports.write_text(f"import {module} as tf")
        assert_allclose(result_of(path, x, custom_objects=[imports]).ravel(), wanted)


RESIZE = "tf.image.resize(x, (1, 4))"
V1_ZEROS = {"class_name": "Zeros", "config": {"dtype": "float32"}}


def before_resizing(folder, first):
    resizing = lambda_layer(f"f = lambda x: {RESIZE}")
    first["config"]["name"] = "first"
    return write(folder, first, resizing, shape=(None, 1, 2, 1))


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("tf.ceil(x)", [0, 2, 4, 4]),
        ("tf.math.ceil(x)", [0, 1, 3, 4]),
        ("tf.compat.v1.reduce_sum(x, 3, keep_dims=True)", [0, 1, 3, 4]),
    ],
)
def test_another_lambdas_names_tell_which_tensorflow_resizes(code, wanted, tmp_path):
    path = before_resizing(tmp_path, lambda_layer(f"f = lambda x: {code}"))
    assert_allclose(result_of(path, np.float32([0, 4]).reshape(1, 1, 2, 1)).ravel(), wanted)


@pytest.mark.parametrize(
    "first",
    [
        lambda_layer("f = lambda x: tf.reduce_sum(x, 3, keep_dims=True)"),
        lambda_layer("f = lambda x: tf.ceil(x) if x.shape[1] > 1 else x"),
        layer("LayerNormalization", axis=[3], center=False, scale=False, beta_initializer=V1_ZEROS),
    ],
)
def test_resizing_asks_if_the_file_has_signs_of_compat_v1(first, tmp_path):
    assert refusal_of(before_resizing(tmp_path, first)).code == "ambiguous"


def test_a_condition_chooses_rows_in_compat_v1(tmp_path):
    mine = lambda_layer("f = lambda x: tf.where([True, False], tf.ceil(x), -x)")
    x = np.float32([[1, 2], [3, 4]])
    assert_allclose(result_of(write(tmp_path, mine, shape=(2, 2)), x), [[1, 2], [-3, -4]])


def test_equality_is_refused_under_the_behaviour_of_tensorflow_1(tmp_path):
    norm = layer(
        "LayerNormalization", axis=[2], center=False, scale=False, beta_initializer=V1_ZEROS
    )
    path = write(tmp_path, norm, lambda_layer("f = lambda x: tf.cast(x == 0, 'float32')"))
    assert "compared as an object" in refusal_of(path).message


def test_positions_that_tensorflow_1_and_2_read_differently_are_refused(tmp_path):
    path = write(tmp_path, lambda_layer("f = lambda x: tf.argmax(x, None, None, 1)"))
    assert "at most 3 arguments by position" in refusal_of(path).message


def test_log_sum_exp_keeps_infinities(tmp_path):
    path = write(tmp_path, lambda_layer("f = lambda x: tf.reduce_logsumexp(x, 1)"), shape=(3, 2))
    x = np.float32([[-np.inf, -np.inf], [np.inf, 1], [0, -np.inf]])
    assert_allclose(result_of(path, x), [-np.inf, np.inf, 0])
