import dragon.core.workspace as ws
import numpy as np


class Focus:
    """Move each 2 x 2 block into the channels; the second output is the mirrored first channel."""

    def forward(self, bottom, top):
        x = ws.FetchTensor(bottom[0])
        parts = [x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]
        ws.FeedTensor(top[0], np.concatenate(parts, axis=1))
        ws.FeedTensor(top[1], x[:, 0, 1:-1, ::-1])
