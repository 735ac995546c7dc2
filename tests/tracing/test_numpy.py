"""Each row is traced, exported and run; NumPy itself gives the expected values."""

import numpy as np
import pytest

from tests.support.tracing import assert_traces, traced_graph


def arrays(*shape):
    rng = np.random.default_rng(sum(shape))
    return [rng.uniform(-2, 2, shape).astype(np.float32) for _ in range(2)]


def program(text):
    """Make a function of statements on x and y; its value is the last expression's."""
    *statements, last = text.split("; ")
    code = "\n".join(["def f(np, x, y):", *(f"    {s}" for s in statements), f"    return {last}"])
    namespace = {}
    exec(code, namespace)
    return namespace["f"]


UNARY = "abs negative sign exp exp2 expm1 sin cos tan arctan sinh cosh tanh floor ceil rint trunc "
UNARY += "square reciprocal isnan isinf isfinite logical_not deg2rad rad2deg round"
BINARY = "add subtract multiply divide maximum minimum arctan2 hypot logaddexp floor_divide "
BINARY += "remainder less greater less_equal greater_equal equal not_equal logical_and logical_xor"
REDUCING = "sum mean prod max min var std argmax argmin cumsum"

AT_ANY_SIZE = [
    *(f"np.{name}(x)" for name in UNARY.split()),
    *(f"np.{name}(abs(x) / 3)" for name in ("log", "log2", "log10", "log1p", "sqrt", "arcsin")),
    *(f"np.{name}(x, y)" for name in BINARY.split()),
    *(f"x.{name}({axis})" for name in REDUCING.split() for axis in ("", "1", "axis=-1")),
    "np.log1p(abs(x) * 1e-9) * 1e9",
    "2 ** x - x**2 + 1 / (y * y + 1)",
    "((x > 0) & (y < 0)) | ~(x > y)",
    "(x > 0).any(1) ^ (y > -1.5).all(1)",
    "(x > 0).sum(axis=(0, 2)) + 0.5",
    "x.std(axis=2, ddof=1, keepdims=True)",
    "np.add.reduce(x) + np.maximum.reduce(y, axis=0)",
    "np.linalg.norm(x, axis=1, keepdims=True) + np.linalg.norm(y)",
    "(x * 5).astype(np.int32) // 3 + (y * 5).astype(np.int32) % -3",
    "np.float64(x) * 3",
    "np.where(x > y, x, -1.0)",
    "np.clip(x, -1, y) + x.clip(min=0)",
    "np.round(x, 1)",
    "np.dot(x[0], y[1].T) + x[0] @ y[0].T",
    "np.dot(x, y.swapaxes(1, 2))",
    "np.tensordot(x, y, axes=([1, 2], [1, 2]))",
    "np.outer(x[0, 0], y[1, :, 0])",
    "np.sort(x, axis=1) + np.argsort(y)",
    "np.take_along_axis(x, y.argmax(1)[:, None], 1)",
    "x.reshape(x.shape[0], -1).T",
    "n, c, w = x.shape; x.transpose(1, 0, 2).reshape(c, n * w)",
    "np.moveaxis(x, 0, -1) + np.rollaxis(y, 0, 3)",
    "np.expand_dims(x, 1).squeeze(1).flatten()",
    "np.concatenate([x, y[:, :1]], axis=1)",
    "np.stack((x, y), axis=-1)",
    "np.hstack([x, y]).ravel() + np.vstack([x, y]).ravel()",
    "np.column_stack([x[0, 0], y[0, 0]])",
    "np.array([x.max(), 2, y.min()])",
    "np.tile(x[0], (2, 1, 3))",
    "x.repeat(2, axis=1)",
    "np.roll(x, 1, 2) + np.roll(y, -2, 1) + np.flip(x, 0)",
    "np.pad(x, ((0, 0), (1, 2), (0, 1)), constant_values=3) ",
    "np.pad(x, 1, 'edge')",
    "a, b = np.split(x, [1], axis=2); a * b",
    "x[1, ..., ::2]",
    "x[:, None, -1, ::-1]",
    "x[-2:, 1:-1, 3:0:-2]",
    "x[:, [2, 0, -1]]",
    "x[[0, 1], :, [3, -1]]",
    "x[0, :, [1, 2]]",
    "x[:, [[0], [2]], [1, 3]]",
    "x[0][np.arange(x.shape[1]), y[0].argmax(1)]",
    "x[:, : -(-x.shape[1] // 2)]",
    "x / x.shape[0] + x.size * 0.5 + np.sqrt(x.shape[1]).astype(np.float32)",
    "a, b = np.meshgrid(np.arange(x.shape[2]), np.arange(x.shape[1])); x + a - 2 * b",
    "x[:, 1:3] = y[:, :2] * 2; x",
    "x[..., ::2] = 7; x[0] = y[1, 0]; x",
    "x[:, [0, 2]] = y[:, :2]; x",
    "x[[0, 1], 1, [3, 0]] += 5; x",
    "x[x < 0] = 0; x",
    "x[x < 0] *= 0.1; x",
    "x[y > 0] = np.exp(x[y > 0]) - y[y > 0]; x",
    "x[y[:, :, 0] > 0] = 3; x",
    "x[0, y[0, :, 0] > 0, 1:] -= 1; x",
    "x += y; x *= 2; x /= 3; x",
    "np.maximum(x, 0, out=x); x",
    "v = x[:, 1]; v += 10; x",
    "v = x[:, 1]; x *= 2; v",
    "v = x.T; v[1:3, 0] = 9; x",
    "v = x.reshape(-1); v[::3] = 1; x",
    "v = x.T.copy().reshape(-1); v[:] = 1; x",
    "v = x.copy(); v[0] = 1; x + v",
    "z = np.zeros(x.shape, x.dtype); z[:, :2] = x[:, 1:3]; z[:, 2] -= y[:, 0]; z",
    "z = np.ones((x.shape[0], 2)); z[:, 1] = x[:, 0, 0]; z",
    "z = np.zeros_like(x); v = z[0]; z += y; v",
    "z = np.full(3, 2.0); v = z[1:]; z[2] = x.sum(); v",
    "z = np.arange(4.0).copy(); z += x[0, 0, :4]; z",
    "z = np.zeros(2); z[0] = 5; z[1] = x.max(); z",
    "t = x.sum(); t += 1; t",
    "x + 1 if isinstance(x, np.ndarray) else x",
    "x + 1 if isinstance(x.shape[0], int) else x",
    "z = np.zeros(x.shape, 'f'); z[:] = x; z + (z.dtype.type == np.float32)",
    "assert x.size == np.zeros(x.shape).size; x + 1",
    "np.einsum('ncw,mcw->nm', x, y) + np.einsum('...cw->...', x)",
    "np.inner(x, y)",
    "x / np.prod(x.shape[1:]) + np.size(x, axis=0)",
    "x.reshape(np.int64(1) * x.shape[0], -1) * abs(x.shape[1] - 4) * divmod(x.shape[2], 4)[1]",
    "assert x.size; y if x.repeat(4, 1).reshape(-1, 2).shape[0] == 0 else x",
    "i, k = (x * 9).astype(int), y.astype(int); i // k + i % k + np.fmod(i, k)",
    "m = x > 0; x[m] = np.where(x[m] > 1, y[m], 0); x",
    "np.diff(x, 2) + np.ptp(y, 2, keepdims=True)",
    "np.average(x, 1, abs(y)) + np.average(x, 1, abs(y[0, :, 0])) + np.average(x)",
    "np.count_nonzero(x > 0, axis=1)",
    "np.nan_to_num(np.log(x), nan=3) + np.nan_to_num(y / 0, posinf=1, neginf=2)",
    "np.select([x < 0, x < 1], [-x, y], 0.5)",
    "np.fmax(np.log(x), y) + np.fmin(y, np.log(x)) + np.fmod(x, y)",
    "np.cbrt(x) + np.arctanh(x / 3) + np.heaviside(np.round(x), y)",
    "np.minimum(np.log1p(np.exp(x * 100)), 80)",
    "np.exp(np.logaddexp(np.where(x > 0, x, -np.inf), -np.inf))",
    "np.linalg.norm(x, 3, 1)",
    "np.dstack([x[0], y[0]])",
    "np.append(x, y, 1)",
    "np.c_[x[0], y[0, :, 0]]",
    "np.r_[x[0, 0], 1, y[0, 1]]",
    "np.array_split(x, 2, axis=1)[1]",
    "np.fliplr(x) + np.flipud(y) + np.rot90(x, 2)",
    "np.rot90(x, -1, (1, 2))",
    "np.roll(x, (1, -2), (1, 2))",
    "np.atleast_2d(x[0, 0])",
    "np.pad(x, 1, constant_values=(2, 2))",
    "x.reshape(x.shape[0], np.prod(x.shape[1:]), order='C')",
    "x.flatten('F') + y.reshape(-1, x.shape[0], order='F').ravel()",
    "x.sum(1, None, None, True)",
    "np.maximum.reduce([x, y, -x]) + np.exp([x, y])",
    "np.transpose([x, y])",
    "x + np.linspace(-1, 1, x.shape[2])",
    "x + np.arange(x.shape[2], dtype=np.float32)",
    "x[0] + np.mgrid[: x.shape[1], 1 : x.shape[2] + 1] * np.indices(x.shape[1:])",
    "np.clip(x, 0, 1, x); x",
    "np.divide(1, x, out=y, where=x > 0); y",
    "np.copyto(x, y, where=x < 0); np.putmask(x, y > 1, 7); x",
    "x.sort(1); x",
    "x.flat = y; x.flat[0] = 3; x",
    "z = np.zeros(2); v = z.flat; z[:] = x.sum(); x + v[0]",
    "z = np.exp([1.0, 2.0]); z[0] = x.sum(); z",
    "z = x.T.astype('f', order='C'); z.reshape(-1)[0] = 0; z",
    "t = x.sum(); t //= 2; t",
    "x[np.where(y < 0)] = 0; x",
    "i = np.nonzero(y < 0); y *= -1; x[i] = np.clip(x[i], 0, 1); x",
    "i = np.where(y[0, :, 0] > 0)[0]; x[0, i, 1:] *= 2; x",
    "m = x > 0; v = w = x[m]; v *= 2; np.negative(v, out=v); x[m] = w; x",
    "x[y[:, :, 0] > 0] *= y[0, 0]; x",
]
AT_FIXED_SIZES = [
    "sum(row * i for i, row in enumerate(x))",
    "z = np.empty((len(x), 4), np.float32); [z.__setitem__(i, x[i].max(0)) for i in range(2)]; z",
    "x[:, np.array([True, False, True])]",
    "np.repeat(x, [1, 0, 2], axis=1)",
    "x[:1].squeeze()",
    "np.delete(x, [0, -1], axis=2)",
    "np.hstack(x)",
    "np.hsplit(x, 3)[1] + np.vsplit(y, 2)[1]",
    "a, b = np.split(x, 2, axis=-1); a - b",
]


@pytest.mark.parametrize("text", AT_ANY_SIZE + AT_FIXED_SIZES)
def test_export_gives_what_numpy_gives(text):
    assert_traces(program(text), *arrays(2, 3, 4))


@pytest.mark.parametrize("text", AT_ANY_SIZE)
def test_one_export_serves_another_size(text):
    assert_traces(program(text), *arrays(2, 3, 4), free=True, then=arrays(3, 5, 6))


def test_code_that_reads_only_fixed_shapes_gives_a_constant():
    graph = traced_graph(program("np.linalg.svd(np.ones(x.shape[1:]))[1]"), *arrays(2, 3, 4))
    assert graph.outputs["y0"].constant
    assert not graph.nodes
