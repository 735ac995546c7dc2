"""Imports that the fork server does once, so that workers need not."""

import gc

import onnx.defs
import onnxruntime  # noqa: F401

from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.tools.batch import (
    classify,  # noqa: F401
    jobs,  # noqa: F401
    supervisor,  # noqa: F401
)

list(FRONTENDS)  # imports them
onnx.defs.get_all_schemas()
gc.freeze()  # a collection would copy every page that the workers share
