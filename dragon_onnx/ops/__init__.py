"""The operator set that every frontend lowers to: a module per family.

An operator keeps its arguments, shape rule, NumPy kernel and ONNX translator together. Calling
one on tensors adds a node. Axes are never negative, images are channels-first, and the lower-case
functions beside the classes spell common uses.
"""
