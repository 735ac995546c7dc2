"""Recipes for element-wise functions, products, reductions and normalisations."""

from dataclasses import replace

from tests.generators.dragon_graphs.draft import (
    ARITHMETIC,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REAL,
    TYPES,
    WIDE,
    count,
    fixed,
    least,
    need,
    recipe,
    result,
    rounded,
    size,
)

VECTORS, MATRICES = range(1, 6), range(2, 6)
IN_PLACE = {"Neg", "Sign", "Ceil", "Floor", "Round", "BitwiseNot", "Exp", "Sqrt", "Rsqrt"}
IN_PLACE |= {"Reciprocal", "Sigmoid", "Tanh"}
# Some uses are refused, since Dragon gets them wrong. They are drawn too, but seldom.
SELDOM = 0.1


@recipe("Abs Square", ARITHMETIC)
@recipe("Neg", ("int8", *WIDE, *REAL))
@recipe("Sign", ARITHMETIC, discrete=True)
@recipe("Ceil Floor Round", REAL, discrete=True)
@recipe("BitwiseNot", ("bool", *INTEGERS))
def exact_function(g, kind, x):
    x = seldom_with_nan(g, x) if kind == "Sign" else x
    return g.add(kind, [x], in_place=kind in IN_PLACE)


@recipe("Sin Cos Sigmoid Tanh Silu HardSwish", REAL)
def function(g, kind, x):
    return g.add(kind, [x], rounded(x), in_place=kind in IN_PLACE)


@recipe("Exp", REAL)
def exponential(g, kind, x):
    return function(g, kind, g.add("Minimum", [x, g.constant(4, x.dtype)]))


def seldom_with_nan(g, x):
    """Return x, or now and then a tensor like it with NaN that finite inputs lead to.

    Only the recipe that asks for it reads that tensor.
    """
    if x.dtype not in REAL or g.chance(0.8):
        return x
    kind, source = (
        g.pick("Sqrt", "Log", "Pow", "Div"),
        g.operand(x.shape, x.dtype, (-1, 3), fed=True),
    )
    inputs = [source, g.constant(0.5, x.dtype)] if kind == "Pow" else [source]
    if kind == "Div":
        rectified = g.add("Relu", [source])
        inputs = [rectified, rectified]
    y = g.add(kind, inputs, rounded(x))
    del g.live[y.name]
    return y


def positive(g, x):
    return g.add("Add", [g.add("Abs", [x]), g.constant(0.25, x.dtype)], in_place=True)


@recipe("Log Sqrt Rsqrt Reciprocal", REAL)
def function_of_positives(g, kind, x):
    return function(g, kind, positive(g, x))


@recipe("IsInf IsNaN IsFinite", FLOATS)
def classify(g, kind, x):
    special = g.operand(x.shape, x.dtype, special=True)
    return g.add(kind, [special], result(x.shape, "bool"))


@recipe("Not", ("bool", *ARITHMETIC), discrete=True)
def negate(g, kind, x):
    return g.add(kind, [x], result(x.shape, "bool"))


def broadcast_pair(g, x):
    """Return x and a partner in either order, and the shape of their result."""
    shape = x.shape
    if g.chance(0.25):
        shape = [size(g.between(1, 3)) if n.max() == 1 else n for n in shape]
        shape = [size(2)] * (x.rank < 5 and g.chance()) + shape
        own = [
            size(1) if m.max() > 1 and g.chance(0.3) else n
            for n, m in zip(shape[::-1], [*x.shape[::-1], size(1)])
        ][::-1]
    else:
        own = g.narrowed(shape)
    pair = [x, g.partner(x, own)]
    return pair[:: g.pick(1, 1, -1)], shape


@recipe("Minimum Maximum", ARITHMETIC)
def extreme(g, kind, x):
    if x.dtype in INTEGERS or g.chance(0.6):
        return binary(g, kind, x)
    pair, shape = broadcast_pair(g, x)
    pair = [g.operand(y.shape, x.dtype, special=True) for y in pair]
    y = g.add(kind, pair, result(shape, x.dtype))
    del g.live[y.name]  # other operators are not drawn with NaN
    return g.add("IsNaN", [y], result(shape, "bool"))


@recipe("Add Sub Mul", ARITHMETIC)
@recipe("BitwiseAnd BitwiseOr BitwiseXor", ("bool", *INTEGERS))
def binary(g, kind, x):
    pair, shape = broadcast_pair(g, x)
    in_place = kind in ("Add", "Sub", "Mul") and pair[0] is x and shape is x.shape
    return g.add(kind, pair, result(shape, x.dtype), in_place=in_place)


@recipe("Equal NotEqual Less LessEqual Greater GreaterEqual", ("bool", *ARITHMETIC), discrete=True)
@recipe("And Or Xor", ("bool", *ARITHMETIC), discrete=True)
def compare(g, kind, x):
    pair, shape = broadcast_pair(g, x)
    return g.add(kind, pair, result(shape, "bool"))


@recipe("Div", ARITHMETIC)
def divide(g, kind, x):
    if g.chance(SELDOM if x.dtype in INTEGERS else 0.3):
        pair = [g.operand(g.narrowed(x.shape), x.dtype), g.operand(x.shape, x.dtype, nonzero=True)]
        return g.add(kind, pair, rounded(x))
    divisor = g.operand(g.narrowed(x.shape), x.dtype, (-7, 7), nonzero=True)
    return g.add(kind, [x, divisor], rounded(x), in_place=True)


@recipe("Pow", REAL)
def power(g, kind, x):
    if g.chance():
        return g.add(kind, [x, g.constant(g.pick(0, 1, 2, 3), x.dtype)], rounded(x))
    exponent = g.operand(g.narrowed(x.shape), x.dtype, (-2, 2))
    return g.add(kind, [positive(g, x), exponent], rounded(x))


@recipe("Atan2", FLOATS, discrete=True)
def angle(g, kind, x):
    pair, shape = broadcast_pair(g, x)
    return g.add(kind, pair, rounded(x, shape))


@recipe("Where")
def where(g, kind, x):
    pair, shape = broadcast_pair(g, x)
    condition = g.operand(g.narrowed(shape), g.pick("bool", "uint8"), (0, 1))
    return g.add(kind, [condition, *pair], result(shape, x.dtype))


@recipe("Clip", NUMBERS)
def clip(g, kind, x):
    low, high = g.maybe(0.0, -1.5, 0.5, 1.0, 2.5), g.maybe(0.0, 2.0, 2.5, 100.0)
    if x.dtype in (*REAL, *WIDE) and not g.chance(SELDOM):
        low = low if x.dtype == "int32" else abs(low or 0.0)
        high = high if x.dtype in REAL else high or 2.0
    return g.add(kind, [x], low=low, high=high)


@recipe("Cast", discrete=True)
def cast(g, kind, x):
    dtype = g.maybe(*TYPES)
    if x.dtype in FLOATS and dtype in INTEGERS:  # C leaves a float outside the range undefined
        x = g.operand(x.shape, x.dtype, (0 if dtype == "uint8" else -100, 100), fed=True)
    need(dtype != "float16" or x.name in g.leaves)  # or it may overflow
    need(
        "float16" not in (dtype, x.dtype) or {dtype or "float32", x.dtype} <= {"float16", "float32"}
    )
    like = result(x.shape, dtype or "float32")
    return g.add(kind, [x], like, in_place=True, dtype=dtype, copy=g.flag())


@recipe("Identity")
def identity(g, kind, x):
    inputs = [x, g.operand(x.shape[1:], x.dtype)][: g.between(1, 2)]
    return g.add(kind, inputs, results=inputs, in_place=True)


@recipe("GradientStop")
def stop_gradient(g, kind, x):
    return g.add(kind, [x])


@recipe("Relu Elu HardSigmoid", REAL)
@recipe("Selu Gelu", FLOATS)
def activation(g, kind, x):
    arguments = {
        "Relu": {"alpha": g.factor(), "max_value": g.maybe(None, 0.0, 1.5, -1.0)},
        "Elu": {"alpha": g.factor()},
        "Selu": {"alpha": g.factor(), "gamma": g.factor()},
        "HardSigmoid": {"alpha": g.factor(), "beta": g.factor()},
        "Gelu": {"approximate": g.maybe(0) if x.dtype == "float16" else g.flag()},
    }[kind]
    like = x if kind == "Relu" else rounded(x)
    return g.add(kind, [x], like, in_place=kind != "Gelu", **arguments)


@recipe("Softmax LogSoftmax", REAL, VECTORS)
def softmax(g, kind, x):
    return g.add(kind, [x], rounded(x), in_place=True, axis=g.axis(x.rank, -1)[1])


@recipe("Dropout DropPath DropBlock", FLOATS, range(3, 5))
def dropout(g, kind, x):
    blocks = {"block_size": g.maybe(1, 2), "data_format": g.layout()[1]}
    blocks["block_size"] = 1 if g.is_training else blocks["block_size"]
    arguments = blocks if kind == "DropBlock" else {}
    return g.add(kind, [x], in_place=True, ratio=g.maybe(0.0, 0.25), **arguments)


@recipe("PRelu", REAL, VECTORS)
@recipe("BiasAdd", REAL, MATRICES)
def per_channel(g, kind, x):
    last, data_format = g.layout()
    shape = (
        [1] if kind == "PRelu" and g.chance(0.3) else [x.shape[-1 if last or x.rank == 1 else 1]]
    )
    inputs = [x, g.weight(shape, x.dtype)]
    return g.add(kind, inputs, rounded(x), in_place=kind == "BiasAdd", data_format=data_format)


@recipe("Affine", REAL, VECTORS)
def affine(g, kind, x):
    first = g.between(0, x.rank - 1)
    axes = range(first, g.between(first + 1, x.rank))
    need(count(x.shape[first : axes.stop]).min() > 1)  # or Dragon may abort
    weights = [g.weight(x.shape[first : axes.stop], x.dtype) for _ in range(g.between(1, 2))]
    spelled = [g.spelled(axis, x.rank) for axis in axes]
    return g.add(kind, [x, *weights], rounded(x), in_place=True, axes=spelled)


@recipe("LSTMCell", ("float32",), range(2, 3))
def lstm_cell(g, kind, x):
    gates = g.add("Tile", [x], result([x.shape[0], x.shape[1] * 4], x.dtype), repeats=[1, 4])
    gates = g.add("Mul", [gates, g.operand(gates.shape, x.dtype)], rounded(gates))
    return g.add(kind, [gates, x], results=[rounded(x)] * 2)


@recipe("MatMul", REAL, VECTORS)
def matmul(g, kind, x):
    batch, width = g.narrowed(x.shape[:-2]), size(g.sizes(1)[0])
    if g.chance(0.2):
        return g.add(kind, [x, g.operand(x.shape[-1:], x.dtype)], rounded(x, x.shape[:-1]))
    if x.rank > 1 and g.chance(0.3):
        rows = [width] * (bool(batch) or g.chance())
        left = g.operand([*batch, *rows, x.shape[-2]], x.dtype)
        return g.add(kind, [left, x], rounded(x, [*x.shape[:-2], *rows, x.shape[-1]]))
    more = [size(2)] * (x.rank <= 2 and g.chance(0.3))
    right = g.operand([*more, *batch, x.shape[-1], width], x.dtype)
    return g.add(kind, [x, right], rounded(x, [*more, *x.shape[:-1], width]))


@recipe("Gemm", REAL, VECTORS)
def gemm(g, kind, x):
    turn_a, turn_b = g.maybe(0, 1), g.flag()
    rows, inner = (x.shape[-1:], x.shape[:-1]) if turn_a else (x.shape[:-1], x.shape[-1:])
    columns = [g.sizes(1)[0], 2][: g.pick(1, 1, 2) if turn_b else 1]
    b = g.operand([*columns, count(inner)] if turn_b else [*inner, *columns], x.dtype)
    y = rounded(x, [*rows, *columns])
    c = g.operand(g.pick(y.shape[-1:], g.narrowed(y.shape)), x.dtype) if g.chance(0.7) else None
    factors = {"alpha": g.factor(), "beta": g.factor()} if g.chance() else {}
    return g.add(kind, [x, b, c], y, transA=turn_a, transB=turn_b, n=g.maybe(7), **factors)


def reduced(shape, axes, keep):
    return [size(1) if i in axes else n for i, n in enumerate(shape) if keep or i not in axes]


@recipe("ReduceMax ReduceMin", ARITHMETIC)
@recipe("ReduceSum ReduceMean", WIDE + REAL)
@recipe("ReduceL1 ReduceL2 ReduceVar", REAL)
@recipe("Moments", WIDE + FLOATS)
def reduce(g, kind, x):
    (axes, spelled), keep = g.axes(x.rank), g.flag()
    axes = axes or range(x.rank)
    values = count(x.shape[axis] for axis in axes)
    if kind in ("ReduceL1", "ReduceL2", "ReduceVar"):
        need(values[0] > 1 or g.chance(SELDOM))
    need(kind != "ReduceMean" or x.dtype in REAL or g.chance(SELDOM))
    y = rounded(x, reduced(x.shape, axes, keep))
    # Among more values, the width of the CPU's vectors decides which ones a NaN hides.
    is_short = list(axes) == [x.rank - 1] and values.max() < 4
    if kind in ("ReduceMax", "ReduceMin") and is_short and (nan := seldom_with_nan(g, x)) is not x:
        y = g.add(kind, [nan], y, axes=spelled or None, keepdims=keep)
        del g.live[y.name]
        return g.add("Maximum", [g.constant(-999, y.dtype), y], y)
    results = [replace(y, exact=True) if kind in ("ReduceMax", "ReduceMin") else y]
    if kind == "Moments":
        results = [result(y.shape, "float64" if "64" in x.dtype else "float32", False)] * 2
    return g.add(kind, [x], results=results, axes=spelled or g.maybe([]), keepdims=keep)


@recipe("ArgMax ArgMin", ARITHMETIC, VECTORS, discrete=True)
def arg_extreme(g, kind, x):
    (axis, spelled), keep = g.axis(x.rank, 0), g.flag()
    y = result(reduced(x.shape, [axis], keep), "int64")
    return g.add(kind, [seldom_with_nan(g, x)], y, axis=spelled, keepdims=keep)


@recipe("CumSum", ARITHMETIC, VECTORS)
def cumulative_sum(g, kind, x):
    spelled = g.axis(x.rank, 0)[1]
    return g.add(kind, [x], rounded(x), axis=spelled, exclusive=g.flag(), reverse=g.flag())


@recipe("TopK Sort", ARITHMETIC, VECTORS, discrete=True)
def top_k(g, kind, x):
    (axis, spelled), shape = g.axis(x.rank, -1), list(x.shape)
    arguments = {"descending": g.flag()}
    if kind == "TopK":
        k = g.maybe(*[g.between(1, least(shape[axis]))] * 3)
        arguments, shape[axis] = {"k": k, "largest": g.flag(), "sorted": g.flag()}, k or 1
    results = [result(shape, x.dtype), result(shape, "int64")]
    return g.add(kind, [x], results=results, axis=spelled, **arguments)


def parameters(g, x, shape, number):
    dtype = "float32" if x.dtype == "float16" else x.dtype
    return [g.weight(shape, dtype, (0.25, 2) if i == 3 else (-2, 2)) for i in range(number)]


def epsilon(g):
    return g.maybe(1e-3, 0.5)


@recipe("BatchNorm SyncBatchNorm", REAL, MATRICES)
def batch_norm(g, kind, x):
    axis = g.maybe(1, 1, -1, x.rank - 1)
    inputs = [x, *parameters(g, x, [x.shape[axis or -1]], 4)]
    arguments = {"use_stats": g.maybe(-1, 0, 1), "momentum": g.maybe(0.0, 0.5)}
    if kind == "SyncBatchNorm":  # the batch's statistics would need a group of processes
        arguments |= {"use_stats": 1, "backend": g.maybe("MPI"), "ranks": g.maybe([0])}
        arguments |= {"comm": g.maybe(0), "group": g.maybe(0)}
    return g.add(kind, inputs, rounded(x), axis=axis, epsilon=epsilon(g), **arguments)


@recipe("GroupNorm", FLOATS, MATRICES)
def group_norm(g, kind, x):
    axis = g.maybe(1, 1, -1, x.rank - 1)
    channels = fixed(x.shape[axis or -1])
    group = g.maybe(0, *[n for n in range(1, 9) if channels % n == 0])
    inputs = [x, *parameters(g, x, [channels], 2)]
    return g.add(kind, inputs, rounded(x), axis=axis, group=group, epsilon=epsilon(g))


@recipe("LayerNorm", FLOATS, VECTORS)
def layer_norm(g, kind, x):
    axis, spelled = g.axis(x.rank, -1)
    shape = g.pick(x.shape[axis:], [count(x.shape[axis:])])
    return g.add(
        kind, [x, *parameters(g, x, shape, 2)], rounded(x), axis=spelled, epsilon=epsilon(g)
    )


@recipe("LpNorm", REAL, VECTORS)
def lp_norm(g, kind, x):
    axis, spelled = g.axis(x.rank, -1)
    end = g.maybe(g.spelled(g.between(axis, x.rank - 1), x.rank))
    arguments = {"p": g.maybe(1, 2), "reduction": g.maybe("SUM", "MEAN"), "epsilon": epsilon(g)}
    return g.add(kind, [x], rounded(x), axis=spelled, end_axis=end, **arguments)


@recipe("ChannelNorm", NUMBERS, VECTORS)
def channel_norm(g, kind, x):
    (axis, spelled), dtype = g.axis(x.rank, -1), g.maybe(*FLOATS)
    need(dtype != "float16" or x.name in g.leaves)  # or it may overflow
    perm = g.maybe(g.random.sample(range(x.rank), x.rank))
    shape = [x.shape[i] for i in perm or range(x.rank)]
    channels = range(fixed(shape[axis]) + g.pick(0, 0, 2))

    lists = {"mean": [g.factor() or 0.0 for _ in channels]}
    lists["std"] = [g.factor() or 3.0 for _ in channels]
    y = result(shape, dtype or "float32", False)
    return g.add(kind, [x], y, axis=spelled, perm=perm, dtype=dtype, **lists)
