"""OpenCV 4's readers of Caffe and Darknet models, for scripts that now run in OpenCV 5."""

from dragon_onnx.opencv.detection import DetectionModel
from dragon_onnx.opencv.readers import readNet, readNetFromCaffe, readNetFromDarknet

__all__ = ["DetectionModel", "readNet", "readNetFromCaffe", "readNetFromDarknet"]
