import dragon.core.workspace as ws
import numpy as np


class Huber:
    def run(self, inputs, outputs):
        difference = ws.FetchTensor(inputs[0]) - ws.FetchTensor(inputs[1])
        size = np.abs(difference)
        result = np.where(size < 1, 0.5 * difference * difference, size - 0.5)
        if self.phase == "TRAIN":
            result = result / result.size
        ws.FeedTensor(outputs[0], result)
