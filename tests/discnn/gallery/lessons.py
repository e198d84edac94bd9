"""Training the tiny gallery, well or quickly."""

import io
import warnings
from unittest import mock

import cv2
import numpy as np
import onnx
import torch

from discnn.data.synthetic_scenes.canvas import Scene
from discnn.data.synthetic_scenes.maker import SceneMaker
from tests.discnn.gallery.shelves import COLOURS, wall
from tests.discnn.gallery.shop import new_gallery

QUICK = {"steps": 2, "close_scenes": 2, "wide_scenes": 0}
QUICK_FLAGS = [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]


def quick_trace(module, example, input, outputs, axes):
    """Torch's older exporter takes a hundredth of the time of ``export.trace``."""
    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": [input], "output_names": outputs, "dynamic_axes": {input: axes}}
        torch.onnx.export(module, (example,), file := io.BytesIO(), dynamo=False, **names)
    return onnx.load_from_string(file.getvalue())


def product(seed):
    """A square of its own colour with a white bar, which even the tiny model can tell from a grey wall."""
    pixels = np.full((80, 80, 3), list(COLOURS.values())[seed], np.uint8)
    pixels[12 + 14 * seed : 20 + 14 * seed, 16:64] = 255
    return pixels


def studio_view(seed):
    return np.pad(product(seed), [(10, 10), (10, 10), (0, 0)], constant_values=255)


def shelf(seeds):
    """A photograph of up to six products, and their boxes. It is small, as the tiny model's tiles are."""
    pixels, boxes = cv2.resize(wall(200, 140, seed=9), (100, 70), interpolation=cv2.INTER_AREA), []
    for place, seed in enumerate(seeds):
        left, top = 7 + 31 * (place % 3), 8 + 32 * (place // 3)
        pixels[top : top + 18, left : left + 18] = cv2.resize(product(seed), (18, 18), interpolation=cv2.INTER_AREA)
        boxes.append([left, top, left + 18, top + 18])
    return pixels, np.array(boxes)


def easy_scene(maker, side, number):
    """A few objects on a wall. On real wide scenes, the tiny model would need minutes of training."""
    rng, scene = np.random.default_rng(number), Scene(cv2.resize(wall(96, 96, number), (side, side)))
    span = side * rng.uniform(0.2, 0.7)
    for centre in rng.permutation(np.indices((3, 3)).reshape(2, -1).T)[: rng.integers(2, 7)]:
        layer = maker.subjects[rng.integers(len(maker.subjects))].look(rng).draw(rng, span, 0)
        scene.paste(layer, side / 2 + (centre - 1 + rng.normal(0, 0.08, 2)) * 1.35 * span)
    return scene


def well_trained(folder):
    """A gallery of the products p0 to p2."""
    gallery = new_gallery(folder / "shop")
    for seed in range(3):
        gallery.add(studio_view(seed), f"p{seed}")
    with mock.patch.object(SceneMaker, "wide", easy_scene):
        gallery.train(steps=120, close_scenes=45, wide_scenes=120, lr=0.01, device="cpu")
    return gallery
