import dragon.core.workspace as ws
import numpy as np


class SpectralNorm:
    """Divide a weight by its largest singular value."""

    def run(self, inputs, outputs):
        weight = ws.FetchTensor(inputs[0])
        largest = np.linalg.svd(weight.reshape(len(weight), -1), compute_uv=False)[0]
        ws.FeedTensor(outputs[0], weight / float(largest))

    def grad(self, inputs, outputs):
        ws.FeedTensor(outputs[0], ws.FetchTensor(inputs[-1]))
