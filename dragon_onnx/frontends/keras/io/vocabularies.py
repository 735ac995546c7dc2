"""What `adapt` taught a lookup layer, which a `.keras` archive keeps beside the weights."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import INT64, Array
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.regions import Data

# The parts of a layer's variables under which its handler finds them.
VOCABULARY, IDF_WEIGHTS = "vocabulary", "idf_weights"
_ASSET = re.compile(r"assets/(.*integer_lookup(?:_\d+)?)/vocabulary\.txt")


def with_vocabularies(weights: Group, members: Mapping[str, Data]) -> Group:
    """Add the archive's integer vocabularies to the weights of their layers."""
    for name, data in members.items():
        if match := _ASSET.fullmatch(name.replace("\\", "/")):
            limits.check_bytes(len(data) * INT64.itemsize, f"reading {name}")
            group = weights
            for part in match[1].split("/"):
                group = group.groups.setdefault(part, Group())
            tokens = np.array(list(map(int, bytes(data).split())), INT64)
            stored = group.groups.get("vars", Group()).arrays
            for part, array in ((VOCABULARY, tokens), (IDF_WEIGHTS, stored.get(IDF_WEIGHTS))):
                if array is not None:
                    group.groups[part] = part_holding(array)
    return weights


def part_holding(array: Array) -> Group:
    return Group(groups={"vars": Group(arrays={"0": array})})
