"""Work on existing ONNX files, through onnx's own utilities."""
