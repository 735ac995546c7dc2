"""The library's calls, which put the stages together. Import them from `dragon_onnx`."""
