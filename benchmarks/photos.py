"""Make folders of pictures from the photographs that scikit-image and matplotlib ship."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

import cv2
import matplotlib as mpl
import numpy as np
import skimage
from PIL import Image, ImageEnhance, ImageOps

from dragon_onnx.samples.pictures import samples_in
from dragon_onnx.samples.sets import spread

DATA = Path(skimage.__file__).parent / "data"
# Each with its face's centre and side, in pixels.
PORTRAITS = {
    DATA / "astronaut.png": (224, 120, 110),
    Path(mpl.get_data_path(), "sample_data", "grace_hopper.jpg"): (262, 225, 220),
}
OTHERS = [DATA / name for name in ("chelsea.png", "coffee.png", "rocket.jpg", "camera.png")]

Random = np.random.Generator


def thing(rng: Random) -> Image.Image:
    photo = Image.open(OTHERS[rng.integers(len(OTHERS))]).convert("RGB")
    cropped = ImageOps.fit(photo, (640, 480), bleed=rng.uniform(0, 0.3), centering=rng.random(2))
    return ImageOps.mirror(cropped) if rng.random() < 0.5 else cropped


def face(rng: Random, margin: float = 1.1) -> Image.Image:
    path, (x, y, side) = list(PORTRAITS.items())[rng.integers(len(PORTRAITS))]
    half = side * margin * rng.uniform(0.45, 0.55)
    photo = Image.open(path).convert("RGB").rotate(rng.uniform(-15, 15), center=(x, y))
    cropped = photo.crop((x - half, y - half, x + half, y + half))
    cropped = ImageEnhance.Brightness(cropped).enhance(rng.uniform(0.6, 1.2))
    return ImageOps.mirror(cropped) if rng.random() < 0.5 else cropped


def face_or_thing(rng: Random) -> Image.Image:
    return face(rng) if rng.random() < 0.5 else thing(rng)


def _scene(rng: Random, subject: Callable[[], Image.Image]) -> Image.Image:
    picture = thing(rng)
    for left in (0, 320)[: rng.integers(1, 3)]:
        side = int(rng.integers(140, 320))
        corner = left + int(rng.integers(321 - side)), int(rng.integers(481 - side))
        picture.paste(subject().resize((side, side)), corner)
    return picture


def people(rng: Random) -> Image.Image:
    return _scene(rng, lambda: face(rng, 1.9))


def codes(rng: Random) -> Image.Image:
    encoder = cv2.QRCodeEncoder.create()

    def code() -> Image.Image:
        return Image.fromarray(encoder.encode(str(rng.random())).repeat(8, 0).repeat(8, 1))

    return _scene(rng, code)


def write_folder(folder: Path, make: Callable[[Random], Image.Image], count: int) -> None:
    for number in range(count):
        make(np.random.default_rng(number)).save(folder / f"{number:04}.jpg", quality=92)


def copy_some(folder: Path, source: Path, count: int) -> None:
    paths = samples_in(source)
    for number in spread(range(len(paths)), count):
        shutil.copy(paths[number], folder / f"{number:06}{paths[number].suffix}")
