"""Tell the outputs that rounding decides: ties, chaos, or noise about zero.

No two implementations agree on those. Only the real framework's results are used, so the choice
cannot hide a fault of ours. This runs in the frameworks' interpreters, from Python 3.6 on.
"""

import numpy as np

from tests.conformance.recorded import tolerance_for

STEPS = 8  # how many roundings an input is moved by


class UnsteadyError(Exception):
    pass


def unsteady_outputs(run, inputs, outputs=None):
    """Name the outputs of `run(inputs)` that jump when the inputs move by a few roundings."""
    outputs = run(inputs) if outputs is None else outputs
    moved = [run({name: _moved(x, sign) for name, x in inputs.items()}) for sign in (1, -1)]
    return sorted(name for name, y in outputs.items() if any(_jumps(y, z[name]) for z in moved))


def require_steady(run, inputs):
    """Return the outputs of `run(inputs)`, which maps a dict of arrays to another."""
    outputs = run(inputs)
    unsteady = unsteady_outputs(run, inputs, outputs)
    if unsteady:
        raise UnsteadyError("rounding decides " + ", ".join(unsteady))
    return outputs


def imprecise_outputs(outputs, in_float64):
    """Name the float32 outputs that the framework itself gives otherwise in float64."""
    return sorted(
        name
        for name, y in outputs.items()
        if y.dtype == np.float32 and y.shape == np.shape(in_float64[name])
        if _jumps(y, in_float64[name])
    )


def _moved(x, sign):
    """Whole numbers stay, since they may be indices or padding."""
    if x.dtype.kind != "f":
        return x
    rounding = np.finfo(np.float32).eps * STEPS if x.dtype.itemsize > 2 else 1e-3
    noise = sign * np.random.RandomState(0).choice([-1, -0.5, 0.5, 1], x.shape) * rounding
    return np.where(x == np.round(x), x, x * (1 + noise)).astype(x.dtype)


def _jumps(y, z):
    y, z = np.asarray(y), np.asarray(z)
    if y.shape != z.shape or y.dtype.kind != "f":
        return not np.array_equal(y, z)
    allowed, y, z = tolerance_for(y.dtype), y.astype(float), z.astype(float)
    scale = np.abs(y[np.isfinite(y)]).max(initial=0)
    return not np.allclose(y, z, rtol=0, atol=allowed * scale, equal_nan=True)
