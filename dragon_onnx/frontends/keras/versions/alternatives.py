"""Lower a call under every release that can have made the model, and refuse if they disagree.

So a handler only ever sees one release, and the user is asked only where the answer matters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dragon_onnx.core.errors import ModelError, question
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Origin
from dragon_onnx.frontends.keras.layer import Model, lower_call
from dragon_onnx.frontends.keras.release import TENSORFLOW, THEANO, Release
from dragon_onnx.frontends.keras.topology import LayerCall
from dragon_onnx.lowering.readings import lower_each
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.equivalence import same_graph

Reading = tuple[Model, LayerCall]


def lower_in_all(
    readings: Sequence[Reading], values: dict[str, Tensor], origin: Origin, log: Log
) -> list[Tensor]:
    """Return the first reading's results. Each of the others keeps its own masks for them."""

    def lower(reading: Reading, log: Log) -> list[Tensor]:
        model, call = reading
        return lower_call(call, values, origin, model, log)

    ((first, _), results), *others = lower_each(readings, lower, _question, log)
    for (model, _), other in others:
        for kept, own in zip(results, other):
            if mask := model.masks.pop(own, None):
                usual = first.masks.get(kept)
                model.masks[kept] = usual if usual and same_graph(usual, mask) else mask
    return results


def _question(readings: list[Reading]) -> ModelError:
    """Ask for the backend, if that alone makes a difference, and otherwise for the release."""
    first, *differing = releases = [model.release for model, _ in readings]
    for other in differing:
        if replace(other, backend=first.backend, weights_backend=first.weights_backend) == first:
            return question(
                "its result depends on whether the model was trained on Theano or on TensorFlow, "
                "and the files do not settle that",
                "Pass --backend theano or --backend tensorflow.",
                [{"backend": THEANO}, {"backend": TENSORFLOW}],
            )
    older, newer = map(_as_flag, (differing[0], first))
    return question(
        f"its result differs between {_title(differing[0])} and {_title(first)}, and the files do "
        "not say which release wrote them",
        f"Pass the release that the model was made with, as in --keras-version {older} or "
        f"--keras-version {newer}.",
        [{"keras_version": version} for version in dict.fromkeys(map(_as_flag, releases))],
    )


def _title(release: Release) -> str:
    return "TensorFlow {}.{}".format(*release.tensorflow) if release.tensorflow else str(release)


def _as_flag(release: Release) -> str:
    return _title(release).replace("TensorFlow ", "tf").removeprefix("Keras ")
