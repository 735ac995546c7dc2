"""List the layers, fields and enum values of BVLC Caffe that the product accepts."""

from dragon_onnx.formats.binding import is_repeated
from dragon_onnx.frontends.caffe import upgrade
from dragon_onnx.frontends.caffe.fork import BVLC
from dragon_onnx.frontends.caffe.forks import known_forks
from dragon_onnx.frontends.caffe.reader import NetParameter
from tests.generators.caffe_nets.prototxt import items

# Caffe 1.0 cannot run these. tests/frontends/caffe/test_recorded_fields.py looks for their records.
AFTER_1_0 = {
    *("Clip", "LayerParameter.clip_param", "Swish", "LayerParameter.swish_param"),
    *("PoolingParameter.round_mode", "PoolingParameter.ceil_mode"),
}
# Data layers and losses are never part of an export. Python layers have a generator of their own.
OUTSIDE_AN_EXPORT = {
    *("transform_param", "data_param", "hdf5_data_param", "image_data_param", "window_data_param"),
    *("loss_param", "accuracy_param", "contrastive_loss_param", "hinge_loss_param"),
    *("infogain_loss_param", "hdf5_output_param", "python_param"),
    *("source", "meanfile", "batchsize", "cropsize", "mirror", "rand_skip", "shuffle_images"),
    *("new_num", "new_channels", "new_height", "new_width", "V0LayerParameter.scale"),
    *("det_fg_threshold", "det_bg_threshold", "det_fg_fraction", "det_context_pad"),
    "det_crop_mode",
}
_NOT_ON_A_CPU = ("CUDNN", "STOCHASTIC")
_BLOBS = ("BlobProto", "BlobShape")  # the recorder chooses among their forms


def fields_under(message, is_left_out):
    """Yield the entries of a message's fields and enum values, and those of its inner messages."""
    for field in message.fields:
        entry = f"{message.name}.{field.name}"
        if is_left_out(field.name, entry):
            continue
        yield entry
        if field.message_type and field.message_type.name not in _BLOBS:
            yield from fields_under(field.message_type, is_left_out)
        elif field.enum_type and field.enum_type.name != "LayerType":
            names = (value.name for value in field.enum_type.values)
            yield from (f"{entry}={name}" for name in names if name not in _NOT_ON_A_CPU)


def entries():
    known_forks()  # it fills the table
    left_out = AFTER_1_0 | OUTSIDE_AN_EXPORT
    kinds = {*BVLC.layers, "Input", "MemoryData"} - {"Python"} - left_out
    old = {f"V1LayerParameter.type={old}" for old, new in upgrade.OLD_TYPES.items() if new in kinds}
    fields = fields_under(NetParameter.DESCRIPTOR, lambda *names: not left_out.isdisjoint(names))
    return {*kinds, *old, *fields}


def entries_in(parts, kinds):
    """Return the entries in the parts of a NetParameter, whose layers have these types."""
    return {*kinds, *(x for part in parts for x in _written(part, NetParameter.DESCRIPTOR))}


def entries_of(message):
    """Yield the entries in a protobuf message."""
    for field, values in message.ListFields():
        entry = f"{message.DESCRIPTOR.name}.{field.name}"
        yield entry
        for value in values if is_repeated(field) else [values]:
            if field.message_type:
                yield from entries_of(value)
            elif field.enum_type:
                yield f"{entry}={field.enum_type.values_by_number[value].name}"


def fork_entries_in(layer, fork):
    """Return the entries in a layer that this fork's handler reads."""
    [schema] = (x.layer_class.DESCRIPTOR for x in known_forks() if x.name == fork)
    return {f"{fork}:{layer['type']}", *_written(layer, schema)}


def _written(message, descriptor):
    for name, value in items(message):
        field = descriptor.fields_by_name[name]
        yield f"{descriptor.name}.{name}"
        if field.message_type:
            yield from _written(value, field.message_type)
        elif field.enum_type:
            yield f"{descriptor.name}.{name}={value}"
