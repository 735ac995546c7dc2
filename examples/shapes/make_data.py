"""Draw the pictures that the example is trained on: rings, frames and crosses in noise.

python make_data.py && caffe train -solver solver.prototxt
"""

from pathlib import Path

import numpy as np

CLASSES = ("ring", "frame", "cross")
SIDE = 16


def picture(label, rng):
    """Return grey values from 0 to 255."""
    y, x = np.abs(np.indices((SIDE, SIDE)) - rng.uniform(6, 9, (2, 1, 1)))
    radius = rng.uniform(3.5, 6)
    distance = (np.hypot(x, y) - radius, np.maximum(x, y) - radius, np.minimum(x, y))[label]
    drawn = (np.abs(distance) < 0.8) & (np.maximum(x, y) < radius + 1)
    return (drawn * rng.uniform(120, 200) + rng.uniform(0, 55, drawn.shape)).astype(np.uint8)


def write_set(name, count, rng):
    Path("data").mkdir(exist_ok=True)
    lines = []
    for number in range(count):
        label, path = number % len(CLASSES), Path("data", f"{name}{number}.pgm")
        path.write_bytes(f"P5 {SIDE} {SIDE} 255\n".encode() + picture(label, rng).tobytes())
        lines.append(f"{path} {label}\n")
    Path("data", f"{name}.txt").write_text("".join(lines))


if __name__ == "__main__":
    generator = np.random.RandomState(0)
    write_set("train", 1500, generator)
    write_set("test", 300, generator)
