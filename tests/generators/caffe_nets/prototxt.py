"""Write messages, held as dicts, as text: in the current format, V1 or V0."""

import re

_V1_ONE_WORD = ("AbsVal", "ArgMax", "ReLU", "TanH")
V1_TYPES = {
    kind: (kind if kind in _V1_ONE_WORD else re.sub("(?<=[a-z])(?=[A-Z])", "_", kind)).upper()
    for kind in (
        *_V1_ONE_WORD,
        *("BNLL", "Concat", "Convolution", "Deconvolution", "Dropout", "DummyData", "Eltwise"),
        *("Exp", "Flatten", "Im2col", "InnerProduct", "LRN", "MemoryData", "MVN", "Pooling"),
        *("Power", "Sigmoid", "Silence", "Slice", "Softmax", "Split", "Threshold"),
    )
}
_PRODUCT = "num_output bias_term weight_filler bias_filler"
V0_TYPES = {  # its name in V0, and the fields that Caffe upgrades
    "Convolution": ("conv", f"{_PRODUCT} kernel_size stride pad group"),
    "InnerProduct": ("innerproduct", _PRODUCT),
    "Pooling": ("pool", "pool kernel_size stride pad"),
    "LRN": ("lrn", "local_size alpha beta k"),
    "Dropout": ("dropout", "dropout_ratio"),
    "Concat": ("concat", "concat_dim"),
    "Padding": ("padding", "pad"),
    **{
        kind: (kind.lower(), "")
        for kind in ("BNLL", "Flatten", "ReLU", "Sigmoid", "Softmax", "Split", "TanH")
    },
}
_V0_NAMES = {"kernel_size": "kernelsize", "bias_term": "biasterm"}
_STRINGS = ("name", "type", "bottom", "top", "input", "stage", "not_stage", "param")


def pruned(message):
    """Leave out the fields that are None, or repeated no times."""
    if isinstance(message, list | tuple):
        return [pruned(item) for item in message]
    if not isinstance(message, dict):
        return message
    return {name: pruned(x) for name, x in message.items() if x is not None and x not in ([], ())}


def items(message):
    """Yield each field's name and value, once for each repetition."""
    for name, value in message.items():
        for item in value if isinstance(value, list) else [value]:
            yield name, item


def text_of(message, has_enum_type=False):
    def entry(name, value):
        if isinstance(value, dict):
            return f"{name} {{ {text_of(value, name == 'layers')} }}"
        if name in _STRINGS and not (has_enum_type and name == "type"):
            return f'{name}: "{value}"'
        return f"{name}: {str(value).lower() if isinstance(value, bool) else value}"

    return " ".join(entry(name, value) for name, value in items(message))


def own_fields(layer):
    """Return the fields of all its `*_param` messages."""
    return {name: x for key, p in layer.items() if key.endswith("_param") for name, x in p.items()}


def fits(layer, version):
    """Whether that version of the format can express the layer."""
    if version == "V1":
        return layer["type"] in V1_TYPES and "flatten_param" not in layer
    if version == "V0":
        _, names = V0_TYPES.get(layer["type"], (None, None))
        return names is not None and all(
            name in names.split() and not isinstance(x, list)
            for name, x in own_fields(layer).items()
        )
    return True


def in_version(layer, version):
    """Return the net's entry for a layer."""
    if version == "current":
        return {"layer": layer}
    specs = layer.get("param", [])
    old = {
        "blobs_lr": [spec["lr_mult"] for spec in specs if "lr_mult" in spec],
        "weight_decay": [spec["decay_mult"] for spec in specs if "decay_mult" in spec],
    }
    if version == "V0":
        old |= {_V0_NAMES.get(name, name): x for name, x in own_fields(layer).items()}
        old |= {"name": layer["name"], "type": V0_TYPES[layer["type"]][0]}
        old["blobs"] = layer.get("blobs")
        return pruned({"layers": {"layer": old, "bottom": layer["bottom"], "top": layer["top"]}})
    old["param"] = [spec["name"] for spec in specs if "name" in spec]
    old["blob_share_mode"] = [spec["share_mode"] for spec in specs if "share_mode" in spec]
    return pruned({"layers": layer | old | {"type": V1_TYPES[layer["type"]]}})
