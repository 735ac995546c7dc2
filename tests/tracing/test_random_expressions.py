"""Random NumPy programs, traced and compared with NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.tracing import assert_traces

SHAPE = (3, 4, 4)
# Each keeps the shape, so that any may follow any. None jumps: a rounding must not flip a result.
STEPS = [
    lambda np, a, b, n: a + b * n,
    lambda np, a, b, n: np.tanh(a) - np.abs(b),
    lambda np, a, b, n: a / (1 + b * b),
    lambda np, a, b, n: np.where(a > b, a, b),
    lambda np, a, b, n: np.clip(a, -n, 1),
    lambda np, a, b, n: a - b.mean(axis=n % 3, keepdims=True),
    lambda np, a, b, n: a * np.expand_dims(np.tanh(b).max(n % 3), n % 3),
    lambda np, a, b, n: np.tanh(a @ b),
    lambda np, a, b, n: a.transpose(0, 2, 1),
    lambda np, a, b, n: a.T.reshape(SHAPE),
    lambda np, a, b, n: a[::-1, :, ::-1],
    lambda np, a, b, n: a[:, [n % 4, 0, -1, 2]],
    lambda np, a, b, n: np.concatenate([a[..., : n % 4], b[..., n % 4 :]], -1),
    lambda np, a, b, n: np.stack([a[n % 3], b[0], a[-1]]),
    lambda np, a, b, n: np.tile(a[:, :2], (1, 2, 1)),
    lambda np, a, b, n: np.zeros(SHAPE, np.float32),
    lambda np, a, b, n: a.astype(np.float64).astype(np.float32),
    lambda np, a, b, n: a.__setitem__((slice(None), slice(n % 4, None, 2)), b[:, :1] * 2) or a,
    lambda np, a, b, n: a.__setitem__(a < 0, 0) or a,
    lambda np, a, b, n: a.__setitem__(([0, 2], n % 4), b[1, :2] + 0) or a,
    lambda np, a, b, n: a.__iadd__(b * 0.5),
    lambda np, a, b, n: (a[n % 3].__imul__(-1), a)[1],
]
PICKS = st.integers(0, 5)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(STEPS), PICKS, PICKS, PICKS), min_size=2, max_size=7))
def test_a_traced_program_gives_what_numpy_gives(steps):
    def function(np, x, y):
        values = [x, y]
        for step, first, second, number in steps:
            values.append(
                step(np, values[~(first % len(values))], values[second % len(values)], number)
            )
        return np.stack(values)  # all of them, so that a write through a view shows

    rng = np.random.default_rng(0)
    assert_traces(function, *rng.uniform(-2, 2, (2, *SHAPE)).astype(np.float32), tolerance=1e-4)
