"""Run a plan's net in real Caffe, and record it. This runs in Python 3.6."""

import caffe
import numpy as np
from caffe.proto import caffe_pb2

from tests.conformance import recorded
from tests.generators.conditioning import STEPS, UnsteadyError, unsteady_outputs

MODEL, WEIGHTS = "model.prototxt", "weights.caffemodel"
WEIGHT = "weight/"  # marks the weights among a run's inputs
ROUNDING = "rounding/"  # an input that is moved like the others, and then moves each layer's tops
_STILL = np.full(997, 1.5, "f")
_COPYING = ("Concat", "Crop", "Dropout", "Flatten", "Im2col", "Reshape", "Slice", "Split", "Tile")
_CHOOSING = ("ArgMax", "Eltwise", "Pooling", "SPP", "Threshold")  # these have a rule for NaN
_AVERAGING = ("LRN", "MVN")  # their running sums round whole numbers too
_SQUASHING = ("Sigmoid", "LSTM")  # libraries round these to a share of 1, not of the result
_SATURATING = (*_SQUASHING, "RNN", "TanH")


def record(plan, folder):
    (folder / MODEL).write_text(plan["prototxt"])
    spec = {"model": MODEL, "args": plan["args"], "oracle": "BVLC Caffe " + caffe.__version__}

    def load():
        """Each run gets a new net, since recurrent layers and BatchNorm remember the last."""
        net = caffe.Net(str(folder / MODEL), caffe.TEST, plan["level"], plan["stages"])
        if plan["recipe"]:
            net.copy_from(str(folder / WEIGHTS))
        return net

    def run(inputs):
        net = load()
        for name, blob in _blobs(net).items():
            blob.data[...] = inputs[name]
        return _forward(net, plan, inputs, inputs[ROUNDING] / _STILL - 1)

    _write_weights(plan, folder / WEIGHTS)
    net, runs, unsteady, infinite = load(), [], set(), set()
    outputs = plan["outputs"] or net.outputs
    if not set(outputs).isdisjoint(plan["inputs"]):
        raise ValueError("an output has an input's name")
    weights = {name: blob.data.copy() for name, blob in _blobs(net).items()}
    for position in plan["runs"]:
        inputs = {name: _values(name, position, **how) for name, how in plan["inputs"].items()}
        blobs = _forward(load(), plan, inputs)
        runs.append((inputs, {name: blobs[name] for name in outputs}))
        if any(blobs[name].size and np.isnan(blobs[name]).all() for name in outputs):
            raise ValueError("an output is NaN throughout")
        if not plan.get("quick"):
            unsteady.update(unsteady_outputs(run, {**inputs, **weights, ROUNDING: _STILL}, blobs))
            infinite.update(name for name, y in blobs.items() if not np.isfinite(y).all())
    # The sign of a noisy 0 may look steady by chance, and each library treats a NaN in its own way.
    rankings = {x["name"] for x in plan["layers"] if x.get("argmax_param", {}).get("top_k", 1) > 1}
    for name, layer in net.layer_dict.items():
        is_defined = layer.type in _COPYING + _CHOOSING and name not in rankings
        if (unsteady if is_defined else unsteady | infinite).intersection(net.bottom_names[name]):
            unsteady.update(net.top_names[name])
    unsteady.intersection_update(outputs)
    if unsteady:
        runs = [(x, {name: y[name] for name in set(y) - unsteady}) for x, y in runs]
        spec.update(unsteady=sorted(unsteady), other_outputs=True)
        if not runs[0][1]:
            raise UnsteadyError("rounding decides every output")
    spec.update(_saved(net, plan, folder))
    recorded.write_case(folder, runs, **spec)


def _blobs(net):
    return {
        f"{WEIGHT}{name}/{i}": blob
        for name, blobs in net.params.items()
        for i, blob in enumerate(blobs)
    }


def _values(name, run, shapes, low, high, whole):
    values = recorded.seeded_array(f"{name}#{run}", shapes[run], low, high)
    return np.array(np.floor(values)) if whole else values


def _forward(net, plan, inputs, noise=None):
    for name in plan["inputs"]:
        if plan["declaration"] == "MemoryData":
            # Layers that work in place write into this array.
            labels = np.zeros(len(inputs[name]), "f")
            net.set_input_arrays(np.array(inputs[name]), labels)
        else:
            net.blobs[name].reshape(*inputs[name].shape)
            net.blobs[name].data[...] = inputs[name]
    for position, (name, layer) in enumerate(zip(net._layer_names, net.layers)):
        if noise is not None and layer.type in _AVERAGING:
            bottom = net.blobs[net.bottom_names[name][0]].data
            bottom *= 1 + np.resize(noise, bottom.shape)
        net._forward(position, position)
        if noise is not None and layer.type not in _COPYING:
            for top in net.top_names[name]:
                _round_otherwise(net.blobs[top], np.roll(noise, position), layer.type)
    return {name: _copy(blob) for name, blob in net.blobs.items()}


def _round_otherwise(blob, noise, kind):
    """Whole numbers stay, since they may be indices; but not those that a function saturates at."""
    if blob.count:
        y, noise = blob.data, np.resize(noise, blob.count).reshape(tuple(blob.shape))
        step = noise / STEPS if kind in _SQUASHING else noise * y
        y[...] = np.where((y == np.round(y)) & (kind not in _SATURATING), y, y + step)
        y[np.abs(y) < np.finfo(y.dtype).tiny] = 0  # as on processors that have no subnormals


def _copy(blob):
    return np.array(blob.data) if blob.count else np.zeros(tuple(blob.shape), "f")


def _write_weights(plan, path):
    if plan["storage"] not in ("old", "double"):
        recorded.write_recipe(plan["recipe"], path)
        return
    stored = caffe_pb2.NetParameter()
    for name, blobs in plan["recipe"].items():
        layer = (stored.layers if plan["storage"] == "old" else stored.layer).add(name=name)
        for i, how in enumerate(blobs):
            values, blob = recorded.seeded_array(f"{name}/{i}", *how), layer.blobs.add()
            if plan["storage"] == "old" and values.ndim <= 4:
                blob.num, blob.channels, blob.height, blob.width = (1, 1, 1, 1, *values.shape)[-4:]
            else:
                blob.shape.dim.extend(values.shape)
            data = blob.double_data if plan["storage"] == "double" else blob.data
            data.extend(values.ravel().tolist())
    path.write_bytes(stored.SerializeToString())


def _saved(net, plan, folder):
    """Leave the files that the plan asks for, and return what the case says about them."""
    storage = plan["storage"]
    # Caffe cannot make the nested groups that a slash in a name asks for.
    if storage == "hdf5" and net.params and not any("/" in name for name in net.layer_dict):
        (folder / WEIGHTS).unlink()
        net.save_hdf5(str(folder / "weights.h5"))
        return {"weights": "weights.h5"}
    if storage in ("saved", "alone"):
        net.save(str(folder / WEIGHTS))
        return {"model": WEIGHTS} if storage == "alone" else {"weights": WEIGHTS}
    if plan["recipe"] and storage in ("old", "double"):
        return {"weights": WEIGHTS}
    (folder / WEIGHTS).unlink()
    return {"weights": WEIGHTS, "recipe": plan["recipe"]} if plan["recipe"] else {}
