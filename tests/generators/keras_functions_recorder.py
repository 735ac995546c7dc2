"""Make one model of a plan's calls, without those that the real framework rejects, and record it.

The case's `compared` lists the entries of the calls that stayed. A type that the framework rejects
counts too, since no saved model can have it.
"""

import json
import re
import zlib

import keras
import numpy as np

from tests.conformance import recorded
from tests.generators import keras_recorder
from tests.generators.keras_recorder import IS_KERAS3, IS_STANDALONE, NAMES

if IS_KERAS3:
    import jax

    keras.config.set_x64_mode("explicit_x64")  # as on TensorFlow: 64-bit types stay
else:
    import tensorflow as tf

INPUT = re.compile(r"\b([a-z]+)_(bool|u?int\d+|float\d+)\b(?!\()")
MAY_BE_FREE = ("x", "y", "p", "wild", "wide")
MODULE = "ops" if IS_KERAS3 else "K"

# TensorFlow up to 2.3 saved each node of the graph as a layer.
NODE_LAYER = """
def node_layer(function, inputs):
    from keras.src.engine.base_layer import TensorFlowOpLayer
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in inputs]
    graph = tf.function(function, autograph=False).get_concrete_function(*specs)
    result = graph.outputs[0].op.inputs[0]
    node, given = result.op, dict(zip([x.name for x in graph.inputs], inputs))
    constants = {
        place: tf.get_static_value(x) for place, x in enumerate(node.inputs) if x.name not in given
    }
    assert all(value is not None for value in constants.values())
    tensors = [given[x.name] for x in node.inputs if x.name in given]
    name = f"node{keras.backend.get_uid()}"
    layer = TensorFlowOpLayer(node.node_def.SerializeToString(), name, constants)
    layer._autocast = False
    return tf.nest.flatten(layer(tensors))[result.value_index]
"""


def record(plan, folder):
    kept, entries, compared = {}, {}, set()
    for place, forms in enumerate(plan["calls"]):
        for form in forms:
            found = _accepted(plan, form)
            if found:
                kept[f"y{place}"], entries[f"y{place}"] = found, form["compares"]
                break
            compared.add(form["compares"][-1])
    inputs = sorted({name for text, _ in kept.values() for name in _inputs_in(text)})
    lines = [NODE_LAYER] if any(way == "node" for _, way in kept.values()) else []
    lines += [_input_line(plan, name) for name in inputs]
    lines += [f"{name} = {_as_layer(name, *found)}" for name, found in kept.items()]
    lines.append(f"model = keras.Model([{', '.join(inputs)}], [{', '.join(kept)}])")
    sizes = [(2, 3), (3, 5)] if plan["free_length"] or not IS_KERAS3 else [(2, 3)]
    runs = [{name: _described(plan, name, *size) for name in inputs} for size in sizes]
    flags = ["--backend", "jax"] if IS_KERAS3 and "backend" in "".join(lines) else []
    script = {"script": "\n".join(lines), "runs": runs, "keep_weights": True, "outputs": list(kept)}
    keras_recorder.record(dict(plan, args=flags, **script), folder)
    spec = recorded.read_spec(folder)
    for name in set(kept) - set(spec.get("unsteady", ())):
        compared.update(entries[name])
    spec["compared"] = sorted(compared)
    (folder / "case.json").write_text(json.dumps(spec), encoding="utf-8")


def _inputs_in(text):
    """A Lambda needs an input, even if its result is a constant."""
    return sorted({"_".join(found) for found in INPUT.findall(text) if found[0] != "to"}) or [
        "v_float32"
    ]


def _shape(plan, name, length=None):
    role = name.partition("_")[0]
    shape = plan["shapes"][role]
    return [length, *shape[1:]] if plan["free_length"] and role in MAY_BE_FREE else shape


def _input_line(plan, name):
    dtype = name.partition("_")[2]
    return f"{name} = keras.Input({tuple(_shape(plan, name))}, dtype='{dtype}', name='{name}')"


def _described(plan, name, batch, length):
    """Half of the floats are whole, so that there are zeros, ties and exact halves."""
    role, dtype = name.split("_")
    shape = [batch, *_shape(plan, name, length)]
    rng = np.random.RandomState(zlib.crc32(f"{name} {plan['seed']} {batch}".encode()))
    low, high = {"p": (1, 4), "rgb": (0, 100), "i": (0, 2)}.get(role, (-4, 4))
    if role == "wide" and "int" in dtype:
        low, high = max(np.iinfo(dtype).min + 1, -30000), min(np.iinfo(dtype).max, 30000)
    values = rng.randint(max(low, 0) if dtype == "uint8" else low, high + 1, shape)
    if dtype == "bool":
        values = np.ones(shape, bool) if role == "p" else values % 2 == 0
    elif "float" in dtype and role != "i":
        values = np.where(rng.rand(*shape) < 0.5, values, rng.uniform(low, high, shape))
        if role == "wild":
            values[0, 0], values[-1, 1, 1], values[-1, 2, 0] = -np.inf, np.inf, -np.inf
    return {"shape": shape, "dtype": dtype, "values": values.ravel().tolist()}


def _as_layer(name, text, way):
    inputs = _inputs_in(text)
    if way == "node":
        text = f"node_layer(lambda {', '.join(inputs)}: {text}, [{', '.join(inputs)}])"
    if way != "lambda":
        copy, attribute = ("ops.copy", "name") if IS_KERAS3 else ("tf.identity", "_name")
        return f"{copy}({text}); {name}._keras_history[0].{attribute} = '{name}'"
    for place, given in enumerate(inputs):
        # A layer casts its inputs to float32.
        is_cast = given.endswith(("float16", "float64"))
        taken = f"given[{place}]" if len(inputs) > 1 else "given"
        taken = f"{MODULE}.cast({taken}, '{given[-7:]}')" if is_cast else taken
        text = re.sub(rf"\b{given}\b", taken, text)
    listed = f"[{', '.join(inputs)}]" if len(inputs) > 1 else inputs[0]
    # These would try the code on floats to find its shape, which is then not checked.
    shape = ", output_shape=(1,)" if IS_KERAS3 or IS_STANDALONE else ""
    return f"layers.Lambda(lambda given: {text}, name='{name}'{shape})({listed})"


def _accepted(plan, call):
    """Return the call's text, and the way to make it a layer; None if the framework rejects it."""
    for spelling in call["spellings"]:
        text = call["text"].replace("FUNCTION", spelling)
        if text.startswith("FLOAT32"):
            text = _narrowed(plan, text[len("FLOAT32") :])
        if _works(_run, plan, text):
            for way in (call["way"], "lambda"):
                if IS_STANDALONE or _works(_save, plan, text, way):
                    return text, way
    return None


def _narrowed(plan, text):
    is_double = _works(_run, plan, text) and _run(plan, text).dtype == "float64"
    return f"ops.cast({text}, 'float32')" if is_double and "float64" not in text else text


def _works(attempt, *arguments):
    try:
        attempt(*arguments)
    except Exception:
        return False
    return True


def _run(plan, text):
    arrays = {
        name: keras_recorder.draw_input("", **_described(plan, name, 2, 3))
        for name in _inputs_in(text)
    }

    def compute(tensors):
        return eval(text, dict(NAMES, keras=keras, np=np, **tensors))

    if IS_KERAS3:
        result = jax.eval_shape(
            compute, {n: keras.ops.array(x, x.dtype) for n, x in arrays.items()}
        )
    elif IS_STANDALONE:
        with tf.Graph().as_default(), tf.Session() as session:
            result = compute({name: tf.constant(x) for name, x in arrays.items()})
            session.run(tf.global_variables_initializer())
            result = session.run(result)
    else:
        tensors = {name: tf.constant(x) for name, x in arrays.items()}
        compute(tensors)  # some kernels exist only in a graph, and some conversions only outside
        result = tf.function(compute, autograph=False).get_concrete_function(tensors).outputs[0]
    return result


def _save(plan, text, way):
    """Keras takes only some calls on its symbolic tensors, and can load fewer still."""
    inputs = _inputs_in(text)
    lines = [
        NODE_LAYER,
        *(_input_line(plan, name) for name in inputs),
        "y = " + _as_layer("y", text, way),
    ]
    names = dict(NAMES, keras=keras, layers=keras.layers, np=np)
    exec("\n".join(lines), names)
    model = keras.Model([names[name] for name in inputs], names["y"])
    if plan["format"] == "keras":
        keras.saving.serialize_keras_object(model)
    if not IS_KERAS3 and way != "lambda":
        model = keras.models.model_from_json(model.to_json())
    arrays = [keras_recorder.draw_input("", **_described(plan, name, 2, 3)) for name in inputs]
    if IS_KERAS3:
        traced = jax.jit(lambda xs: model(xs)).trace([keras.ops.array(x, x.dtype) for x in arrays])
        if not plan.get("quick"):  # few calls fail this late
            traced.lower()
    else:
        model([tf.constant(x) for x in arrays])
