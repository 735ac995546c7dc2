"""Compose a net, choose the files that hold it, and find simpler ones."""

from math import prod

from tests.generators.caffe_nets.entries import entries_in
from tests.generators.caffe_nets.layers import MAKERS, convolution
from tests.generators.caffe_nets.net import Net, UnfitError, is_fixed
from tests.generators.caffe_nets.prototxt import in_version, pruned, text_of

# "recipe" is a bare caffemodel, and "alone" one that Caffe saved, without its prototxt.
STORAGE = ("recipe", "recipe", "saved", "saved", "alone", "alone", "hdf5", "old", "double")
OPSETS = (None, None, None, None, None, 10, 11, 12, 13, 14, 18, 19, 21)
MOST_WEIGHTS_IN_THE_TEXT = 60


def draw(seed):
    net = Net(seed)
    wanted = net.number(1, 5) if net.is_large else net.number(2, 11)
    while len(net.layers) < wanted:
        starts_a_picture = net.is_large and not net.layers and net.chance(0.5)
        try:
            (convolution if starts_a_picture else net.pick(*MAKERS))(net, net.bottom())
        except UnfitError:
            continue
    if "data" not in net.read:  # it was written in place, and ONNX needs a new name for an output
        net.add("Split", [net.data])
    for layer in net.layers:
        _place_weights(net, layer)
        _add_harmless_fields(net, layer)
    read = {name for layer in net.layers for name in layer["bottom"]}
    inputs = [(x, values) for x, values in net.inputs if x.name in read]
    state = {"phase": net.rarely("TRAIN", "TEST"), "level": net.rarely(1), "stage": net.rarely("a")}
    header = {"name": net.maybe("net"), "force_backward": net.rarely(False)}
    if net.version != "V0":  # Caffe's upgrade drops these
        header |= {"state": net.maybe(state), "debug_info": net.rarely(False)}
    plan = {
        "python": "caffe",
        "recorder": "tests.generators.caffe_recorder",
        "quick": True,
        "version": net.version,
        "declaration": _declaration(net, [x for x, _ in inputs]),
        "header": header,
        "layers": net.layers,
        "keeping_shapes": net.keeping_shapes,
        "inputs": {x.name: {"shapes": x.shapes, **values} for x, values in inputs},
        "runs": [0] if is_fixed(net.data.shapes) else [0, 1],
        "recipe": net.recipe,
        "storage": net.pick(*STORAGE),
        "outputs": [x.name for x in net.blobs[1:] if net.chance(0.6)] if net.chance(0.3) else [],
        "stages": net.pick([], [], ["a"], ["b"]),
        "level": net.pick(0, 0, 0, -1, 1),
        "flags": sorted(net.flags),
        "opset": net.pick(*OPSETS),
    }
    return _finished(pruned(plan) | {key: plan[key] for key in ("outputs", "stages", "flags")})


def _place_weights(net, layer):
    """Let the prototxt fix some layers' weights, by listing them or by constant fillers."""
    blobs, kind = net.recipe.get(layer["name"]), layer["type"]
    if not blobs or "param" in layer or kind not in ("Convolution", "InnerProduct", "Scale"):
        return
    if kind == "Scale" and layer["bottom"][1:]:
        return
    if net.chance(0.06) and sum(prod(shape) for shape, _, _ in blobs) <= MOST_WEIGHTS_IN_THE_TEXT:
        layer["blobs"] = [
            {"shape": {"dim": shape}, "data": [net.real(-1, 1) for _ in range(prod(shape))]}
            for shape, _, _ in blobs
        ]
        if net.chance(0.3):  # the weights' file counts
            return
    elif net.chance(0.05):
        p = layer.setdefault(
            {"InnerProduct": "inner_product"}.get(kind, kind.lower()) + "_param", {}
        )
        p["filler" if kind == "Scale" else "weight_filler"] = {"value": net.pick(-0.2, 0.1)}
        p["bias_filler"] = net.maybe({"type": "constant", "value": net.any_real()})
    else:
        return
    del net.recipe[layer["name"]]


def _add_harmless_fields(net, layer):
    blobs = net.recipe.get(layer["name"], [])
    if "param" not in layer and net.chance(0.3):
        rates = [0] if layer["type"] == "BatchNorm" else [0, 1, -2]
        layer["param"] = [{"lr_mult": net.pick(*rates), "decay_mult": 0} for _ in blobs]
    if net.version == "V0":
        return
    if net.chance(0.05):  # a weight above 0 makes a reader of the top
        layer["loss_weight"] = [0.5 if layer is net.layers[-1] else 0] * len(layer["top"])
    if net.chance(0.05):  # Caffe passes over another type's message
        layer.setdefault(*net.pick(("relu_param", {"negative_slope": 2}), ("lrn_param", {"k": 3})))
    if net.version == "current" and net.chance(0.1):
        layer["propagate_down"] = [False] * len(layer["bottom"])
        if layer["type"] not in ("BatchNorm", "Dropout") and layer is not net.layers[0]:
            layer["phase"] = net.pick("TRAIN", "TEST")


def _declaration(net, inputs):
    ways = ["input_dim"] if all(len(x.shapes[0]) == 4 for x in inputs) else []
    if net.version == "V0":
        return "input_dim"
    if ways and len(inputs) == 1 and is_fixed(net.data.shapes):
        ways.append("MemoryData")
    return net.pick(*ways, "input_shape", *["Input", "Inputs"] * (net.version == "current"))


def _declared(plan):
    """Return the net's fields, and the layers, that declare the inputs."""
    shapes = {name: how["shapes"][0] for name, how in plan["inputs"].items()}
    names, dims = list(shapes), [{"dim": shape} for shape in shapes.values()]
    way = plan["declaration"]
    if way == "input_dim":
        return {"input": names, way: [size for shape in shapes.values() for size in shape]}, []
    if way == "input_shape":
        return {"input": names, way: dims}, []
    if way == "MemoryData":
        p = dict(zip(("batch_size", "channels", "height", "width"), shapes[names[0]]))
        data = {"name": "memory", "type": way, "top": [*names, "label"], "memory_data_param": p}
        return {}, [data, {"name": "unlabelled", "type": "Silence", "bottom": ["label"]}]
    groups = [(names, dims)] if way == "Inputs" else [([x], [y]) for x, y in zip(names, dims)]
    return {}, [
        {"name": tops[0], "type": "Input", "top": tops, "input_param": {"shape": shape}}
        for tops, shape in groups
    ]


def _finished(plan):
    """Add what follows from the plan's other parts: the prototxt, the flags, and the entries."""
    fields, feeders = _declared(plan)
    layers = pruned([*feeders, *plan["layers"]])
    parts = [plan["header"] | fields, *(in_version(layer, plan["version"]) for layer in layers)]
    tops = {top for layer in plan["layers"] for top in layer.get("top", ())}
    outputs = [name for name in plan["outputs"] if name in tops]
    args = [*plan["flags"], *(f"--output={name}" for name in outputs)]
    args += [f"--stage={stage}" for stage in plan["stages"]]
    args += [f"--{key}={plan[key]}" for key in ("level", "opset") if plan.get(key)]
    for name, how in plan["inputs"].items():
        axes = [str(axis) for axis, sizes in enumerate(zip(*how["shapes"])) if not is_fixed(sizes)]
        if axes and plan["runs"] != [0] and (not outputs or name in _sources(layers, outputs)):
            args.append(f"--dynamic={name}={','.join(axes)}")
    return plan | {
        "prototxt": "".join(text_of(part) + "\n" for part in parts),
        "outputs": outputs,
        "args": args,
        "compares": sorted(entries_in(parts, [layer["type"] for layer in layers])),
    }


def _sources(layers, outputs):
    needed = set(outputs)
    for layer in reversed(layers):
        if needed.intersection(layer.get("top", ())):
            needed.update(layer.get("bottom", ()))
    return needed


def smaller(plan):
    layers = plan["layers"]
    for count in range(1, len(layers)):
        yield _with_layers(plan, layers[:count])
    for layer in reversed(layers if layers[1:] else []):
        rest, tops = [x for x in layers if x is not layer], layer.get("top", [])
        if layer["name"] in plan.get("keeping_shapes", ()):
            skip = {tops[0]: layer["bottom"][0]}
            yield _with_layers(plan, [_renamed(x, skip) for x in rest])
        elif not any(top in x.get("bottom", ()) for x in rest for top in tops):
            yield _with_layers(plan, rest)
    for key, plain in (("runs", [0]), ("storage", "recipe"), ("opset", None), ("outputs", [])):
        if plan.get(key) != plain:
            yield _finished(plan | {key: plain})


def _renamed(layer, names):
    return layer | {key: [names.get(x, x) for x in layer.get(key, ())] for key in ("bottom", "top")}


def _with_layers(plan, layers):
    read = {name for layer in layers for name in layer.get("bottom", ())}
    inputs = {name: how for name, how in plan["inputs"].items() if name in read}
    names = {layer["name"] for layer in layers}
    recipe = {name: blobs for name, blobs in plan["recipe"].items() if name in names}
    return _finished(
        plan | {"layers": layers, "inputs": inputs or plan["inputs"], "recipe": recipe}
    )
