"""Benchmarks. Run `python -m benchmarks --help` in the project's folder."""

import dragon_onnx  # noqa: F401  (before onnxruntime, whose usage reports it turns off)
