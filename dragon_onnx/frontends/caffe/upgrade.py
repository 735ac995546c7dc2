"""Bring V0 and V1 layers to the current format."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.formats import schemas
from dragon_onnx.formats.binding import enum_name

_V1_TYPES = {
    "NONE": "",
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "TANH": "TanH",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
}
_V0_TYPES = {
    "conv": "CONVOLUTION",
    "pool": "POOLING",
    "innerproduct": "INNER_PRODUCT",
    "images": "IMAGE_DATA",
}
_FILLERS = {"weight_filler": "weight_filler", "bias_filler": "bias_filler"}
_PRODUCT = {"num_output": "num_output", "biasterm": "bias_term", **_FILLERS}
_WINDOW = {"kernelsize": "kernel_size", "stride": "stride", "pad": "pad"}
_TRANSFORM = {
    "scale": "scale",
    "meanfile": "mean_file",
    "cropsize": "crop_size",
    "mirror": "mirror",
}
# For each type: the message that takes V0's flat fields, and their old and new names.
_V0_FIELDS = {
    "Convolution": ("convolution_param", {**_PRODUCT, **_WINDOW, "group": "group"}),
    "Im2col": ("convolution_param", _WINDOW),
    "Padding": ("convolution_param", {"pad": "pad"}),
    "InnerProduct": ("inner_product_param", _PRODUCT),
    "Pooling": ("pooling_param", {**_WINDOW, "pool": "pool"}),
    "LRN": ("lrn_param", {name: name for name in ("local_size", "alpha", "beta", "k")}),
    "Dropout": ("dropout_param", {"dropout_ratio": "dropout_ratio"}),
    "Concat": ("concat_param", {"concat_dim": "concat_dim"}),
    **dict.fromkeys(("Data", "ImageData", "WindowData"), ("transform_param", _TRANSFORM)),
}


def upgrade_layer(old: Any, new: Any) -> None:
    """Fill a LayerParameter from a V1LayerParameter, which may wrap a V0 layer."""
    new.name, new.type = old.name, _current_type(enum_name(old, "type"))
    new.bottom.extend(old.bottom)
    new.top.extend(old.top)
    new.include.extend(old.include)
    new.exclude.extend(old.exclude)
    new.loss_weight.extend(old.loss_weight)
    for position, name in enumerate(old.param):
        spec = new.param.add(name=name)
        if position < len(old.blob_share_mode):
            spec.share_mode = old.blob_share_mode[position]
    for field, value in old.ListFields():
        if field.name.endswith("_param"):
            getattr(new, field.name).MergeFromString(value.SerializeToString())
    for data in (old.data_param, old.image_data_param, old.window_data_param):
        for name in filter(data.HasField, _TRANSFORM.values()):  # V1 kept these beside the source
            setattr(new.transform_param, name, getattr(data, name))
    if old.HasField("layer"):
        _upgrade_v0(old.layer, new)


def _current_type(enum: str) -> str:
    return _V1_TYPES.get(enum, enum.title().replace("_", ""))


OLD_TYPES: dict[str, str] = {  # with their current names
    name: _current_type(name)
    for name, _ in schemas.message_class("caffe.V1LayerParameter").LayerType.items()
}


def _upgrade_v0(old: Any, new: Any) -> None:
    new.name, new.type = old.name, _current_type(_V0_TYPES.get(old.type, old.type.upper()))
    if new.type not in _V0_FIELDS:
        return
    message_name, fields = _V0_FIELDS[new.type]
    message = getattr(new, message_name)
    for old_name, new_name in fields.items():
        if old.HasField(old_name):
            value, current = getattr(old, old_name), getattr(message, new_name)
            if old_name in _FILLERS:
                current.CopyFrom(value)
            elif hasattr(current, "append"):
                current.append(value)
            else:
                setattr(message, new_name, value)


def without_padding_layers(layers: list[Any]) -> list[Any]:
    """Merge each V0 padding layer into the convolution or pooling that reads it."""
    paddings: dict[str, Any] = {}
    for layer in layers:
        for position, bottom in enumerate(layer.bottom):
            if (padding := paddings.get(bottom)) is None:
                continue
            if layer.type not in ("Convolution", "Pooling") or len(padding.bottom) != 1:
                raise ModelError(
                    f"layer {layer.name!r} reads the padding layer {padding.name!r}, which only "
                    "conv and pool can"
                )
            layer.bottom[position] = padding.bottom[0]
            pad = [*padding.convolution_param.pad, 0][0]
            if layer.type == "Pooling":
                layer.pooling_param.pad = pad
            else:
                layer.convolution_param.pad[:] = [pad]
        for top in layer.top:
            paddings[top] = layer if layer.type == "Padding" else None
    return [layer for layer in layers if layer.type != "Padding"]
