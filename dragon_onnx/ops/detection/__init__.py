"""Object detection: grids of boxes, their decoding and selection, and pooling over regions.

A box is x1, y1, x2, y2, and a roi is an image index followed by a box. Box arithmetic is composed
of ordinary operators, so it folds at fixed sizes. Only the selection of boxes is discrete. It takes
decoded boxes, so verification can repeat it on exactly the runtime's values.
"""
