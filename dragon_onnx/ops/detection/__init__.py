"""Object detection: grids of boxes, their decoding and selection, and pooling over regions.

A box is x1, y1, x2, y2, and a roi is a box after its image's index. Arithmetic on boxes is composed
of ordinary operators, so it folds at fixed sizes. Only choosing among boxes is discrete, and takes
finished boxes: verification can then repeat each choice on the very numbers that the runtime had.
"""
