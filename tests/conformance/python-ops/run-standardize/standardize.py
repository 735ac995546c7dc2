import dragon.core.workspace as ws
import numpy as np


class Standardize:
    def setup(self, inputs, outputs):
        self.eps = float(self.param_str)

    def run(self, inputs, outputs):
        x = ws.FetchTensor(inputs[0])
        centred = x - x.mean(axis=(2, 3), keepdims=True)
        variance = np.mean(centred**2, axis=(2, 3), keepdims=True)
        ws.FeedTensor(outputs[0], centred / np.sqrt(variance + self.eps))
