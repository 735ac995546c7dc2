"""Each detection translator against its kernel, over seeded arguments and at other sizes."""

import numpy as np
import pytest

from dragon_onnx.ops.detection.priors import anchors, prior_boxes
from dragon_onnx.ops.detection.proposals import RoisByLevel, SelectProposals, SmallBoxes
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.region_pooling import PositionSensitivePool, RoiMaxPool
from dragon_onnx.ops.detection.ssd_output import LOWEST, SelectDetections
from tests.support.operators import assert_same, export, f32, graph_of, run_onnx, run_reference

pytestmark = pytest.mark.slow

SEEDS = range(25)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def count(rng, most):
    return int(rng.integers(1, most + 1))


def boxes(rng, *shape, extent):
    """Some are inverted or without area, and many share an edge."""
    low = rng.uniform(-0.2, 1, (*shape, 2))
    corners = np.concatenate([low, low + rng.uniform(-0.1, 0.9, low.shape)], -1) * extent
    return f32(np.where(rng.random(corners.shape) < 0.5, corners, np.round(corners * 2) / 2))


def scores(rng, *shape):
    """Many are equal."""
    return f32(rng.integers(-2, 12, shape) / 10)


def detections(rng):
    classes = 1 + count(rng, 3)
    locations = pick(rng, 1, classes)
    op = SelectDetections(
        background=pick(rng, -1, 0, classes - 1),
        overlap=pick(rng, 0, 0.23, 0.47, 0.73, 0.97, 1),
        decay=pick(rng, 1, 1, 0.9),
        threshold=pick(rng, LOWEST, 0, 0.5, 1, 2),
        per_class=pick(rng, None, 1, 7, 100),
        per_image=pick(rng, None, 1, 9, 500),
    )

    def draw():
        shape = count(rng, 3), count(rng, 40)
        return boxes(rng, *shape, locations, extent=3), scores(rng, *shape, classes)

    return op.apply, draw, (0, 1)


def proposals(rng):
    op = SelectProposals(
        pick(rng, 1, 20, 6000),
        pick(rng, 1, 8, 300),
        pick(rng, 0, 0.31, 0.71),
        pick(rng, 0, 2, 5),
        pick(rng, *SmallBoxes),
        pick(rng, (2, 2), (3, 2)),
        pick(rng, False, True),
    )

    def draw():
        shape = count(rng, 3), count(rng, 60)
        corners = np.sort(boxes(rng, *shape, extent=8).reshape(*shape, 2, 2), axis=2)
        info = f32(rng.uniform(0.5, 1.5, (shape[0], 4)))
        return corners.reshape(*shape, 4), scores(rng, *shape), info

    return op.apply, draw, (0, 1)


def levels(rng):
    lowest = count(rng, 3)
    op = RoisByLevel(lowest, lowest + count(rng, 3), 2 + count(rng, 2), pick(rng, 8, 14))

    def draw():
        rois = np.zeros((count(rng, 12), 5), np.float32)
        rois[:, 3:] = rng.integers(0, 40, (len(rois), pick(rng, 1, 2)))
        return [rois]

    return op.apply, draw, (0,)


def regions(rng, make):
    bins, scale = (count(rng, 7), count(rng, 4)), pick(rng, 1, 0.5, 0.3, 0.0625)
    op, channels = make(bins, scale), 2 * bins[0] * bins[1]

    def draw():
        x = f32(rng.normal(size=(count(rng, 3), channels, count(rng, 12), count(rng, 12))))
        images = rng.integers(-1, len(x), (count(rng, 6), 1))
        return x, f32(np.hstack([images, boxes(rng, len(images), extent=max(x.shape[2:]) / scale)]))

    return op.apply, draw, (0, 2, 3)


def max_pooling(rng):
    return regions(rng, RoiMaxPool)


def position_sensitive_pooling(rng):
    return regions(rng, lambda *common: PositionSensitivePool(*common, 2))


def alignment(rng):
    return regions(rng, lambda *common: RoiAlign(*common, pick(rng, 0, 1, 3), rng.random() < 0.5))


def grids(rng):
    sides = rng.uniform(1, 30, (count(rng, 4), 2))
    settings = {
        "steps": pick(rng, None, (3.5, 8)),
        "offset": rng.random(),
        "clip": pick(rng, False, True),
        "variances": rng.random(pick(rng, 1, 4)),
    }

    def build(features, image):
        priors = prior_boxes(features.shape, image.shape, sides, **settings)
        return [priors, anchors(features.shape, 4, 8, sides)]

    def draw():
        return [np.zeros((count(rng, most), count(rng, most)), np.float32) for most in (5, 50)]

    return build, draw, (0, 1)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "family",
    [detections, proposals, levels, max_pooling, position_sensitive_pooling, alignment, grids],
)
def test_export_agrees_with_the_kernel(family, seed):
    rng = np.random.default_rng(seed)
    build, draw, free = family(rng)
    first = draw()
    opset = pick(rng, 11, 12, 13, 16, 17, 18, 21, 22)
    exported_free = export(graph_of(build, *first, free=free), opset)
    for inputs in (first, draw(), draw()):
        graph = graph_of(build, *inputs)
        expected = run_reference(graph, *inputs)
        for model in [exported_free, export(graph, opset)] if inputs is first else [exported_free]:
            for actual, want in zip(run_onnx(model, *inputs), expected, strict=True):
                assert_same(actual, want)
