import dragon.core.workspace as ws
import numpy as np


class DecodeBoxes:
    """Apply (dx, dy, dw, dh) to corner-form anchors and clip to the image."""

    def setup(self, inputs, outputs):
        self.side = float(self.param_str)

    def run(self, inputs, outputs):
        deltas, anchors = ws.FetchTensor(inputs[0]), ws.FetchTensor(inputs[1])
        sizes = anchors[:, 2:] - anchors[:, :2] + 1.0
        centres = anchors[:, :2] + 0.5 * sizes + deltas[:, :2] * sizes
        half = 0.5 * np.exp(deltas[:, 2:]) * sizes
        boxes = np.zeros(deltas.shape, dtype=deltas.dtype)
        boxes[:, :2] = centres - half
        boxes[:, 2:] = centres + half
        ws.FeedTensor(outputs[0], np.maximum(np.minimum(boxes, self.side - 1), 0))
