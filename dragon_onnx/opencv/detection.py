"""`DetectionModel`. OpenCV 5's own goes by the last layer's type, which ONNX does not keep."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.opencv.library import as_opencv_errors, opencv
from dragon_onnx.opencv.net import Net
from dragon_onnx.opencv.readers import readNet


class DetectionModel:
    """OpenCV 4's `cv2.dnn.DetectionModel`, for SSD and YOLO.

    It takes a net from this module's readers, or the two paths that `readNet` takes. Any other
    model gets OpenCV's own class.
    """

    _net: Net
    _preparation: dict[str, Any]
    _outputs: list[str]
    _across_classes = False

    def __new__(cls, model: Any = None, config: Any = "", *, network: Any = None) -> Any:
        net = network if model is None else model
        if not isinstance(net, opencv().dnn.Net):
            net = readNet(net, config)
        if type(net) is not Net:
            return opencv().dnn.DetectionModel(net)
        self = super().__new__(cls)
        self._net, self._outputs = net, list(net.getUnconnectedOutLayersNames())
        self.setInputParams()
        net._stop_suppressing()  # as in OpenCV 4, where `detect` has its own threshold for that
        return self

    def setInputParams(
        self,
        scale: Any = 1.0,
        size: Any = None,
        mean: Any = 0.0,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        """Say how a frame is prepared, as for `blobFromImage`."""
        self._preparation = {"size": size, "mean": mean, "swapRB": swapRB, "crop": crop}
        self.setInputScale(scale)

    def setInputSize(self, size: Any = None, height: Any = None, width: Any = None) -> Any:
        """Set the net's input size, as a pair or as the width and the height."""
        return self._set(size=size if height is None else (width or size, height))

    def setInputScale(self, scale: Any) -> Any:
        """Set the factor that pixels are multiplied by: one for all channels, or one for each."""
        first, *others = factors = tuple(map(float, np.ravel(scale)))
        return self._set(scale=factors if any(others) else (first,) * 4)

    def setInputMean(self, mean: Any) -> Any:
        return self._set(mean=mean)

    def setInputSwapRB(self, swapRB: bool) -> Any:
        return self._set(swapRB=swapRB)

    def setInputCrop(self, crop: bool) -> Any:
        return self._set(crop=crop)

    def _set(self, **changes: Any) -> DetectionModel:
        self._preparation |= changes
        return self

    def setOutputNames(self, outNames: Any) -> Any:
        self._outputs = list(outNames)
        return self

    def setPreferableBackend(self, backendId: int) -> Any:
        self._net.setPreferableBackend(backendId)
        return self

    def setPreferableTarget(self, targetId: int) -> Any:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> Any:
        self._net.enableWinograd(useWinograd)
        return self

    def setNmsAcrossClasses(self, value: bool) -> Any:
        self._across_classes = value
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def predict(self, frame: Any) -> tuple[Array, ...]:
        """Prepare the frame, and return the net's outputs."""
        dnn, given = opencv().dnn, self._preparation
        if given["size"] is None or not all(given["size"]):
            with as_opencv_errors():
                raise UsageError("the input's size is not set", "Call setInputSize first.")
        steps = dnn.Image2BlobParams(given["scale"], given["size"], given["mean"], given["swapRB"])
        if given["crop"]:
            steps.paddingmode = dnn.DNN_PMODE_CROP_CENTER
        self._net.setInput(dnn.blobFromImageWithParams(frame, steps))
        return self._net.forward(self._outputs)

    def detect(
        self, frame: Any, confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Return the labels, the scores, and the boxes as left, top, width and height in pixels.

        If nothing is found, they are three empty tuples. `nmsThreshold` is for YOLO only.
        """
        last = self._net.getLayer(self._net.getLayerNames()[-1])
        if last.type not in ("DetectionOutput", "Region"):
            with as_opencv_errors():
                raise UsageError(f"the net ends in a {last.type}, not as an SSD or a YOLO does")
        frame = frame.get() if hasattr(frame, "get") else frame  # a UMat
        rows = np.vstack([x.reshape(-1, x.shape[-1]) for x in self.predict(frame)])
        size = np.array(frame.shape[1::-1], np.int32)
        decode = _yolo_boxes if last.type == "Region" else _ssd_boxes
        labels, scores, corners, sides = decode(rows, size.astype(FLOAT), FLOAT.type(confThreshold))
        corners = corners.clip(0, size - 1)
        boxes = np.hstack([corners, sides.clip(1, size - corners)])
        if last.type == "Region" and nmsThreshold:
            groups = np.zeros_like(labels) if self._across_classes else labels
            kept = _best_of_each(groups, boxes, scores, confThreshold, nmsThreshold)
            labels, scores, boxes = labels[kept], scores[kept], boxes[kept]
        return (labels, scores, boxes) if len(labels) else ((), (), ())


def _ssd_boxes(rows: Array, size: Array, threshold: Any) -> tuple[Array, ...]:
    rows = rows[rows[:, 2] >= threshold]
    corners = rows[:, 3:7].astype(np.int32)
    # Some detectors give pixels. OpenCV took a box of two pixels or less for shares of the frame.
    are_shares = (corners[:, 2:] - corners[:, :2] + 1 <= 2).any(axis=1)
    corners[are_shares] = rows[are_shares, 3:7] * np.tile(size, 2)
    sides = corners[:, 2:] - corners[:, :2] + 1
    return rows[:, 1].astype(np.int32), rows[:, 2], corners[:, :2], sides


def _yolo_boxes(rows: Array, size: Array, threshold: Any) -> tuple[Array, ...]:
    rows = rows[rows[:, 5:].max(axis=1) >= threshold]
    centres, sides = np.hsplit((rows[:, :4] * np.tile(size, 2)).astype(np.int32), 2)
    labels = rows[:, 5:].argmax(axis=1).astype(np.int32)
    return labels, rows[:, 5:].max(axis=1), centres - sides // 2, sides


def _best_of_each(
    groups: Array, boxes: Array, scores: Array, least_score: float, most_overlap: float
) -> list[int]:
    kept: list[int] = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        best = opencv().dnn.NMSBoxes(boxes[members], scores[members], least_score, most_overlap)
        kept += [members[i] for i in best]
    return kept
