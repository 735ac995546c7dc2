"""How a handler is declared and found, and how a layer is checked against it.

A handler's signature is its schema. After the layer come the call's arguments (a tensor, or a
list of them); the keyword-only parameters are the layer's settings, with Keras's names and
defaults. Tensors keep Keras's own layout: the optimiser cancels the transposes.
"""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dragon_onnx.core.errors import unknown_field_hint
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.frontends.keras.encoding import Config, find
from dragon_onnx.frontends.keras.op_layers import (
    function_path,
    lower_operator,
    operator_name,
    settings_of,
    type_of,
)
from dragon_onnx.frontends.keras.options import KerasOptions
from dragon_onnx.frontends.keras.policies import Floats
from dragon_onnx.frontends.keras.settings import fits
from dragon_onnx.lowering.source import UNSUPPORTED_HINT, Function, HandlerTable
from dragon_onnx.usercode.plugin_api import Plugin
from dragon_onnx.usercode.plugins import find_plugin

STOCK_PACKAGES = ("keras", "tf_keras", "tensorflow")
CUSTOM_HINT = (
    "Name the file that defines it with --custom-objects, or write it in NumPy and supply it with "
    "--plugin (`python -m pydoc dragon_onnx.plugins` shows how)."
)

# `KerasLayer` deals with the dtype, the mask and the training flag, for all handlers alike.
_COMMON = frozenset(
    {"name", "trainable", "dtype", "seed", "mask", "training", "quantization_config"}
    | {"batch_input_shape", "batch_shape", "input_shape", "input_dim", "input_length"}
)
# The stock layers that have no handler, for files that record no modules.
_UNSUPPORTED = frozenset(
    {"StringLookup", "TextVectorization", "Hashing", "HashedCrossing", "MaxNumBoundingBoxes"}
    | {"ContrastLimitedAdaptiveHistogramEqualization", "DenseFeatures"}
    | {"FlaxLayer", "JaxLayer", "TFSMLayer", "TorchModuleWrapper", "RandomFourierFeatures"}
)
# Likewise Keras 3's operations.
_UNSUPPORTED_OPERATIONS = (
    "AffineTransform AllClose Angle Argpartition ArraySplit AssociativeScan BinaryCrossentropy "
    "Bincount CDist CTCDecode CTCLoss CategoricalCrossentropy Cholesky CholeskyInverse Corrcoef "
    "Correlate Cov Cross Cumprod Det Diag Diagflat Digitize Dsplit Eig Eigh ElasticTransform "
    "EmptyLike Erfc FFT FFT2 Fold ForiLoop Geomspace Histogram Hsplit I0 IFFT2 IRFFT ISTFT InTopK "
    "Inv IsIn JVP Kron Lgamma Logdet Logspace Lstsq LuFactor Map MapCoordinates MatrixPower "
    "MatrixRank Nanargmax Nanargmin Nancumprod Nancumsum Nanmax Nanmean Nanmedian Nanmin "
    "Nanpercentile Nanprod Nanquantile Nanstd Nansum Nanvar Nonzero Percentile "
    "PerspectiveTransform Pinv Polar Qr Quantile Rearrange ReconstructPatches SSIM SVD "
    "SaturateCast ScaleAndTranslate Scan Scatter ScatterUpdate SearchSorted Select SliceUpdate "
    "Slogdet SobelEdges Solve SolveTriangular SparseCategoricalCrossentropy Switch Trapezoid "
    "Unfold Unique UnravelIndex Vander VectorizedMap View ViewAsComplex ViewAsReal Vsplit "
    "WhileLoop "
)
_INERT_ENDINGS = ("_initializer", "_regularizer", "_constraint")


@dataclass(frozen=True)
class KerasHandler:
    function: Callable[..., Any]
    inert: frozenset[str] = frozenset()  # settings that cannot change the result; "*" is all
    keeps_mask: bool = False  # its result has its first input's mask
    renamed: Mapping[str, str] = field(default_factory=dict)  # other names for its parameters
    floats: Floats = Floats.SINGLE

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p for p in parameters if p.kind is not p.VAR_POSITIONAL}

    def accepts(self, arguments: Sequence[Any]) -> bool:
        """Whether a layer's first argument is one tensor or several, as its parameter says."""
        first = next(iter(self.parameters.values()), None)
        if not arguments or first is None or first.kind is first.KEYWORD_ONLY:
            return True
        if isinstance(arguments[0], Tensor):
            return bool(first.annotation != "Sequence[Tensor]")
        return first.annotation != "Tensor" and bool(find(arguments[0], Tensor))

    def named(self, config: Config, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return a layer's settings and its call's keywords, under the parameters' names."""
        given = (*settings_of(config).items(), *keywords.items())
        named: dict[str, Any] = {}
        for key, value in given:
            name = self.renamed.get(key, key)
            if value is not None or name not in named:
                named[name] = value
        return named


class KerasTable(HandlerTable[KerasHandler]):
    """The handlers by name. Calling it gives the decorator that adds one."""

    def __call__(
        self,
        *types: str,
        inert: Sequence[str] = (),
        keeps_mask: bool = False,
        renamed: Mapping[str, str] | None = None,
        floats: Floats = Floats.SINGLE,
    ) -> Callable[[Function], Function]:
        traits = frozenset(inert), keeps_mask, renamed or {}, floats
        return self.adding(types, lambda function: KerasHandler(function, *traits))


keras_layer = KerasTable()  # by class name
OPERATOR = KerasHandler(lower_operator, inert=frozenset("*"))  # the function checks its arguments


# Each is given a layer and its arguments, and returns its results, or None if it lacks that class.
suppliers: list[Callable[..., Any]] = []


def may_be_supplied(config: Config, options: KerasOptions) -> bool:
    """Whether the user's custom objects are asked for a layer. They may replace a stock name."""
    is_stock = str(config.get("module")).split(".")[0] in STOCK_PACKAGES
    is_operator = config["class_name"] != type_of(config)
    return bool(options.custom_objects) and not (is_stock or is_operator)


def handler_for(config: Config) -> KerasHandler | None:
    """Return the handler of a stock layer. A custom class with a stock name has none."""
    module = config.get("module", "keras") or ""
    if module.split(".")[0] not in STOCK_PACKAGES:
        return None
    if (name := operator_name(config)) is None:
        return keras_layer.get(config["class_name"])
    if function_path(config):
        return OPERATOR
    return None if "module" in config else keras_layer.get(name)


def plugin_for(config: Config, options: KerasOptions) -> Plugin | None:
    """Find a plugin by the layer's name, then by its class, with and without the package."""
    kind = type_of(config)
    names = [str(config["config"].get("name")), kind, kind.rpartition(">")[2]]
    return find_plugin(options, "keras", names, handler_for(config) is not None)


def plugin_line(decorator: str, name: str, inputs: int) -> str:
    """Return advice that holds a whole plugin, but for its body."""
    parameters = ", ".join(f"x{i + 1}" for i in range(inputs)) if inputs > 1 else "x"
    return (
        "save this line in a file, with NumPy code in place of the dots, and pass the file with "
        "--plugin: `from dragon_onnx import plugins; "
        f"mine = plugins.{decorator}({name!r})(lambda layer, {parameters}: ...)`."
    )


def check(
    config: Config, keywords: dict[str, Any], origin: Origin, options: KerasOptions
) -> list[Finding]:
    if plugin_for(config, options) or may_be_supplied(config, options):
        return []
    return check_stock(config, keywords, origin, options)


def check_stock(
    config: Config, keywords: dict[str, Any], origin: Origin, options: KerasOptions
) -> list[Finding]:
    handler = handler_for(config)
    if handler is None:
        return [Finding(*_why_unsupported(config, options), origin, Code.UNSUPPORTED_LAYER)]
    named = handler.named(config, keywords)
    for name, parameter in handler.parameters.items():
        is_required = (
            parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty
        )
        if is_required and name not in named:
            found = f"it lacks the stock layer's {name!r}, so it is a custom layer of that name"
            return [Finding(found, CUSTOM_HINT, origin, code=Code.UNSUPPORTED_LAYER)]
        if parameter.kind is parameter.KEYWORD_ONLY and not (
            name not in named or fits(name, parameter.annotation, named[name])
        ):
            return [Finding(f"its {name!r} cannot be {reprlib.repr(named[name])}", None, origin)]
    known = {*handler.parameters, *handler.inert, *_COMMON, *options.ignore_fields}
    return [
        Finding(
            f"its {name!r} is not supported, and may change the result",
            unknown_field_hint(name, handler.parameters),
            origin,
            code=Code.UNKNOWN_FIELD,
        )
        for name, value in named.items()
        if not (name in known or "*" in known or name.endswith(_INERT_ENDINGS))
        and value is not None
        and value is not False
    ]


def _is_stock(config: Config) -> bool:
    if "module" in config:
        return str(config["module"]).split(".")[0] in STOCK_PACKAGES
    return config["class_name"] in _UNSUPPORTED


def _why_unsupported(config: Config, options: KerasOptions) -> tuple[str, str]:
    name = str(operator_name(config))
    is_listed = "module" not in config and name in _UNSUPPORTED_OPERATIONS.split()
    if is_listed or name.startswith("tf.") or ".ops" in (config.get("module") or ""):
        return "this operator is not supported", UNSUPPORTED_HINT
    if _is_stock(config):
        return "this stock layer is not supported", UNSUPPORTED_HINT
    found = "this is not a stock layer that is supported, and the file does not hold its code"
    if may_be_supplied(config, options):
        found = "this is not a stock layer that is supported, nor a class of the custom objects"
    return found, CUSTOM_HINT
