"""From a graph of operators to ONNX: a module per stage."""
