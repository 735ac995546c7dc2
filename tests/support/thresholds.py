"""Make tiny models take the ways that the product keeps for large ones."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

LOWERED = {
    "core.reference.LARGEST_KEPT_CONSTANT": 16,
    "export.targets.opencv._FEWEST_PIXELS": 4,
    "export.translate.LARGEST_FOLDED_GROWTH": 64,
    "export.writer.BYTES_PER_COPY": 64,
    "formats.regions.LARGEST_READ_AT_ONCE": 128,
    "lowering.flops._HEAVY": 100,
    "ops.convolution.PATCH_VALUES_PER_STEP": 256,
    "ops.detection.suppression._BLOCK": 8,
    "ops.detection.suppression._GROUP": 4,
    "ops.linear.WEIGHTS_PER_STEP": 8,
    "ops.normalization._LONGEST_SUM": 8,
    "ops.pooling._MOST_TAPS_COMPARED": 2,
    "pipeline.output.LEAST_BYTES_TO_OVERLAP": 0,
    "verify.operator_cases.MOST_VALUES": 16,
    "verify.operator_cases._CAPS": (8, 4, 2, 1),
    "verify.operator_cases._LARGEST_COPIED_CONSTANT": 16,
}


@contextmanager
def as_if_large():
    with ExitStack() as stack:
        for name, value in LOWERED.items():
            stack.enter_context(patch(f"dragon_onnx.{name}", value))
        yield
