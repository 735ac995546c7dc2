"""Tell from trained weights what the last of a BN's four blobs holds.

A larger filter gives a more widely spread output. So across channels a variance rises with the
filter's norm, and an inverse deviation falls. Single layers can mislead, so all are pooled.
"""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.frontends.caffe.table import Clues

_BEYOND_CHANCE = 5  # in standard deviations; a trained ResNet-18 reaches 17


def spreads_are_inverse(clues: Clues) -> bool:
    """Whether, over all of the net's BN layers, the spreads fall as the filters grow."""
    known = clues.net.derived
    if clues.definition not in known:
        layers = [x for x in clues.net.layers if x.message.type == clues.definition.message.type]
        trends = [trend for layer in layers if (trend := _trend(clues, layer))]
        known.update(dict.fromkeys(layers, sum(trends) < -_BEYOND_CHANCE * len(trends) ** 0.5))
    return bool(known[clues.definition])


def _trend(clues: Clues, bn: LayerDef) -> float:
    """Return the rank correlation of spreads and filters, in standard deviations. 0 if unknown."""
    maker = clues.net.maker(bn) if bn.message.bottom else None
    if maker is None or maker.message.type != "Convolution":
        return 0
    statistics, weights = clues.stored_values(bn), clues.stored_values(maker)
    if len(statistics) != 4 or not weights or not weights[0].size:
        return 0
    spreads, filters = statistics[3].ravel(), weights[0]
    if filters.shape[:1] != spreads.shape:
        return 0
    filters = filters.reshape(len(spreads), -1)
    ranks = _ranks(spreads), _ranks(np.einsum("ij,ij->i", filters, filters))
    if not all(x.any() for x in ranks):  # all alike, as in an untrained layer
        return 0
    return float(np.corrcoef(*ranks)[0, 1] * (len(spreads) - 1) ** 0.5)


def _ranks(values: Array) -> Array:
    return np.searchsorted(np.sort(values), values)
