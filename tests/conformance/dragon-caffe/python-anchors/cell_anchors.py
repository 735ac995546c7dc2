import json

import dragon.core.workspace as ws
import dragon.vm.caffe as caffe
import numpy as np


class CellAnchors(caffe.Layer):
    """Boxes around the centre of every cell of a feature map. Reads only the map's shape."""

    def setup(self, bottom, top):
        params = json.loads(self.param_str)
        self.stride = params["stride"]
        half = np.array(params["sizes"]) / 2.0
        self.corners = np.hstack((-half, half))

    def forward(self, bottom, top):
        rows, columns = ws.FetchTensor(bottom[0]).shape[2:]
        x, y = np.meshgrid(np.arange(columns) + 0.5, np.arange(rows) + 0.5)
        centres = np.stack((x, y, x, y), axis=-1).reshape(-1, 1, 4) * self.stride
        ws.FeedTensor(top[0], (centres + self.corners).reshape(1, -1, 4).astype(np.float32))
