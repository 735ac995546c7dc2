"""Run an ONNX file in onnxruntime, and compare it with the reference run."""
