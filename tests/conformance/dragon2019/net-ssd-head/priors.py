import dragon.core.workspace as ws
import dragon.vm.caffe as caffe
import numpy as np


class PriorLayer(caffe.Layer):
    """Default boxes as shares of the image. Reads only the shapes of its two inputs."""

    def setup(self, bottom, top):
        size, ratio = map(float, self.param_str.split())
        half = np.array([[size, size], [size * ratio, size / ratio]]) / 2
        self.corners = np.hstack((-half, half))

    def forward(self, bottom, top):
        rows, columns = ws.FetchTensor(bottom[0]).shape[2:]
        height, width = ws.FetchTensor(bottom[1]).shape[2:]
        x, y = np.meshgrid(
            (np.arange(columns) + 0.5) * width / columns, (np.arange(rows) + 0.5) * height / rows
        )
        centres = np.stack((x, y, x, y), axis=-1).reshape(-1, 1, 4)
        boxes = (centres + self.corners).reshape(-1, 4).astype(np.float32)
        boxes[:, 0::2] /= width
        boxes[:, 1::2] /= height
        ws.FeedTensor(top[0], np.clip(boxes, 0, 1))
