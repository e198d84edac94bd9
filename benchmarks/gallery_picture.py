"""The README's picture: a gallery of one studio view a carton is trained, and finds them on a shelf. All is rendered.

python -m benchmarks.gallery_picture WORK_FOLDER docs/gallery.jpg

The cartons are invented. Training has no backgrounds, and fewer scenes and steps than by default. The shelf comes from
a fixed seed, and the picture shows every detection that the terminal would, right or wrong.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from discnn import Gallery
from discnn.gallery.answers import Detections, is_shown
from pairs.render.engine import Light, Stage
from pairs.render.parts import PAINTS, Part, centred, placed, points, sheet, to_linear
from pairs.render.plan import Camera, direction
from pairs.render.props import BUILDINGS, surface
from pairs.render.solids import box, rod, slab
from pairs.render.vehicles import BUILDERS, vehicle

FLAVOURS = {
    "apple": (120, 180, 50),
    "orange": (245, 140, 20),
    "cherry": (190, 25, 50),
    "plum": (105, 55, 150),
    "lemon": (240, 210, 40),
}
# Each brand's paper, ink and typeface.
BRANDS = {
    "Sol": ((250, 235, 190), (30, 70, 40), "DejaVu Serif"),
    "NORD": ((25, 60, 130), (255, 255, 255), "DejaVu Sans"),
    "dew": ((150, 220, 215), (20, 30, 40), "DejaVu Sans Mono"),
    "Ek": ((70, 45, 35), (240, 215, 150), "STIXGeneral"),
}
KNOWN = [f"{brand} {flavour}" for brand in ("Sol", "NORD") for flavour in list(FLAVOURS)[:4]]
UNKNOWN = ["dew cherry", "Ek apple", "Sol lemon"]  # new brands, and a new flavour of a known one
SIZE, WIDTH = 288, 1000
_HALF, _HEIGHT = 0.4, 1.5


def label(brand: str, flavour: str) -> np.ndarray:
    (paper, ink, face), fruit = BRANDS[brand], FLAVOURS[flavour]
    draw = ImageDraw.Draw(image := Image.new("RGB", (256, 480), paper))
    font = findfont(FontProperties(family=face, weight="bold"))
    layout, rng = list(BRANDS).index(brand), np.random.default_rng(fruit)
    for ray in range(0, 360, 30) if layout == 0 else ():
        draw.pieslice((-72, 50, 328, 450), ray, ray + 14, (255, 205, 95))
    for wave in range(-40, 300, 48) if layout == 1 else ():
        draw.ellipse((wave, 290, wave + 70, 420), (130, 190, 240))
    for x, y in rng.uniform((0, 110), (256, 380), (40, 2)) if layout == 2 else ():
        draw.circle((x, y), 7, "white")
    count = 1 + list(FLAVOURS).index(flavour) % 3
    for place in range(count):
        x, y, radius = 128 + 66 * (place - (count - 1) / 2), 250 + rng.uniform(-30, 30), 88 / count**0.65
        draw.circle((x, y), radius, fruit, ink, 4)
        draw.chord((x, y - radius - 26, x + 50, y - radius + 8), 150, 350, (50, 140, 60), ink, 3)
        draw.arc((x - 0.7 * radius, y - 0.7 * radius, x + 0.7 * radius, y + 0.7 * radius), 190, 250, "white", 6)
    draw.rectangle((0, 372, 256, 440), fruit)
    draw.text((128, 62), brand, ink, ImageFont.truetype(font, 72), "mm")
    draw.text((128, 404), flavour, "white", ImageFont.truetype(font, 52), "mm")
    draw.text((128, 460), "juice · 1 litre", ink, ImageFont.truetype(font, 20), "mm")
    return to_linear(image)


def carton(name: str) -> list[Part]:
    """A gable-top carton that stands on the origin, with its label on all four sides."""
    brand, flavour = name.split()
    corners = [(_HALF, -_HALF, 0), (0, 2 * _HALF, 0), (0, 0, _HEIGHT)]
    side = sheet(*corners, label(brand, flavour), 1)
    side.uv[:] /= np.abs(side.uv).max(axis=(0, 1))
    roof = slab([(_HALF, _HALF, _HEIGHT), (-_HALF, _HALF, _HEIGHT), (0, _HALF, _HEIGHT + 0.28)], BRANDS[brand][0])
    ridge = box((0, 0, _HEIGHT + 0.32), (0.03, 2 * _HALF, 0.12), BRANDS[brand][0])
    cap = rod((0.18, 0, _HEIGHT + 0.12), (0.26, 0, _HEIGHT + 0.23), 0.12, FLAVOURS[flavour])
    return [*(placed([side], degrees=turn)[0] for turn in range(0, 360, 90)), *map(Part.of, (roof, ridge, cap))]


def studio(name: str) -> Image.Image:
    stage = Stage(centred(carton(name)), [], Light((1.2,) * 3, glow=0.6))
    picture, _ = stage.photograph(Camera(15, 8, 6, 21), direction(-20, 35), SIZE, 4)
    inside = (
        Image.fromarray(picture.mask)
        .convert("L")
        .filter(ImageFilter.MinFilter(3))
        .filter(ImageFilter.GaussianBlur(0.5))
    )
    return Image.composite(Image.fromarray(picture.pixels), Image.new("RGB", inside.size, "white"), inside)


def shelf() -> Image.Image:
    """Two boards of cartons, some turned and some unlisted, with a toy on each."""
    rng, parts = np.random.default_rng(0), [sheet((-1, -20, -6), (0, 40, 0), (0, 0, 12), surface(BUILDINGS[0]), 2.5)]
    names = iter(np.resize(rng.permutation([*KNOWN, *UNKNOWN]), 99))
    for floor in (-2.2, 0.3):
        parts.append(Part.of(box((0, 0, floor - 0.1), (2, 40, 0.2), (215, 205, 190))))
        across, toy_at = -4.2, rng.uniform(-2, 2)
        while across < 4.3:
            if across > toy_at:
                toy = centred(
                    [Part.of(vehicle(BUILDERS[rng.choice(list(BUILDERS))], PAINTS["red"], PAINTS["cyan"], rng))], 0.6
                )
                parts += placed(toy, (0.4, across + 0.1, floor - points(toy)[:, 2].min()), 60)
                across, toy_at = across + 1.2, np.inf
            one = carton(str(next(names)))
            for _ in range(rng.integers(1, 3)):
                parts += placed(one, (rng.uniform(0, 0.4), across, floor), rng.normal(0, 12))
                across += rng.uniform(0.95, 1.1)
    stage = Stage(parts[1:], parts[:1], Light((1.9, 1.8, 1.6), glow=0.35))
    image = stage.photograph(Camera(10, 6, 14, 41), direction(-35, 30), WIDTH, 4)[0].pixels
    return Image.fromarray(image[WIDTH // 4 : -WIDTH // 4])


def draw(views: list[Path], photograph: Path, found: Detections, out: str) -> None:
    figure = plt.figure(figsize=(11.2, 4.7), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(1, 3.1))
    left.suptitle("One studio view of each", weight="bold")
    right.suptitle("What discnn detect finds, after training with no labels", weight="bold")
    for axes, path in zip(left.subplots(4, 2).flat, views, strict=True):
        axes.imshow(Image.open(path))
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_xlabel(path.stem, fontsize=8, labelpad=1)
    (axes := right.subplots()).imshow(Image.open(photograph))
    axes.set_axis_off()
    for one in filter(is_shown, found.detections):
        colour, (x0, y0, x1, y1) = "#12934f" if one.known else "#c98400", one.box
        axes.add_patch(plt.Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, edgecolor=colour, linewidth=2))
        words, plate = one.object.replace(" ", "\n") if one.known else "unknown", {"color": colour, "pad": 1}
        axes.text(x0 + 2, y0, words, color="white", fontsize=8, va="bottom", bbox=plate)
    figure.savefig(out, dpi=110, bbox_inches="tight", pil_kwargs={"quality": 82})


def main(work: str, out: str) -> None:
    """Images and a gallery that are in ``work`` already are kept."""
    views, photograph = [Path(work, "studio", f"{name}.png") for name in KNOWN], Path(work, "shelf.png")
    for path in (path for path in (*views, photograph) if not path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        (shelf() if path == photograph else studio(path.stem)).save(path)
    if not len(gallery := Gallery(Path(work, "gallery"))):
        gallery.add(Path(work, "studio"))
        gallery.train(close_scenes=240, wide_scenes=300, steps=400)
    draw(views, photograph, gallery.detect(photograph)[0], out)


if __name__ == "__main__":
    main(*sys.argv[1:])
