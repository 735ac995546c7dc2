"""ONNX's own checker, applied without copying the weights."""

from __future__ import annotations

import onnx
from onnx import helper, numpy_helper

from dragon_onnx.core.errors import VerificationError
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.export.writer import SMALLEST_EXTERNAL_WEIGHT
from dragon_onnx.ops.schema import element_type


def check(assembly: Assembly) -> None:
    model = onnx.ModelProto()
    model.CopyFrom(assembly.model)
    for weight in assembly.weights:
        if (
            weight.nbytes < SMALLEST_EXTERNAL_WEIGHT and weight.dtype.kind != "f"
        ) or weight.nbytes <= 64:
            model.graph.initializer.append(numpy_helper.from_array(weight.load(), weight.name))
        else:  # only its shape and type matter
            info = helper.make_tensor_value_info(
                weight.name, element_type(weight.dtype), weight.shape
            )
            model.graph.input.append(info)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise VerificationError(
            f"ONNX's checker rejects the model: {' '.join(str(error).split())}"
        ) from error
