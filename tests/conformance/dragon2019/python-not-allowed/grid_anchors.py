import json

import dragon.core.workspace as ws


class GridAnchors:
    """Square boxes centred on every cell of a feature map. Reads only the map's shape."""

    def setup(self, inputs, outputs):
        params = json.loads(self.param_str)
        self.step, self.sizes = params["step"], params["sizes"]

    def run(self, inputs, outputs):
        height, width = ws.FetchTensor(inputs[0]).shape[2:]
        boxes = []
        for row in range(height):
            for column in range(width):
                x, y = (column + 0.5) * self.step, (row + 0.5) * self.step
                boxes += [[x - s / 2.0, y - s / 2.0, x + s / 2.0, y + s / 2.0] for s in self.sizes]
        ws.FeedTensor(outputs[0], boxes)  # A list is fed as float32.
