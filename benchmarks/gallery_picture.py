"""The README's picture: a gallery of one studio view a carton answers for cluttered scenes. All of it is rendered.

python benchmarks/gallery_picture.py WORK_FOLDER docs/gallery.jpg

The cartons are invented, and the gallery has the default model. It is scored on 32 scenes from fixed seeds, before and
after it is calibrated on 40 others. The picture shows the first eight of the 32 after that, whatever the answers are.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from discnn import Gallery
from pairs.render.engine import Light, Stage
from pairs.render.mats import MATS, mat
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
UNKNOWN = ["dew cherry", "Sol lemon", "dew apple", "NORD lemon"]  # a new brand, and a new flavour of a known one
SCENES, SHOWN, SIZE = 32, 8, 288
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


def scene(name: str, seed: int) -> Image.Image:
    """The carton on a table, among toys and another brand's cartons, seen by a camera that is not level."""
    rng = np.random.default_rng(seed)
    around = [
        sheet((-20, -20, 0), (40, 0, 0), (0, 40, 0), to_linear(mat(rng.integers(MATS), rng)), 4),
        sheet((-3.5, -20, 0), (0, 40, 0), (0, 0, 6), surface(rng.choice(BUILDINGS)), 2.5),
    ]
    for y in (-2.4, -1.3, 1.3, 2.4):
        place = (rng.uniform(-2.6, -0.9), y + rng.uniform(-0.1, 0.1), 0)
        around += placed(carton(f"Ek {rng.choice(list(FLAVOURS))}"), place, rng.uniform(0, 90))
    for x, y in ((1.0, -0.6), (0.9, 0.8), (-0.1, 1.3), (-0.1, -1.3)):
        paints = rng.permutation(list(PAINTS.values()))[:2].tolist()
        toy = centred([Part.of(vehicle(rng.choice(list(BUILDERS)), *paints, rng))], 0.6)
        around += placed(toy, (x, y + rng.uniform(-0.2, 0.2), -points(toy)[:, 2].min()), rng.uniform(0, 360))
    subject = placed(carton(name), degrees=rng.uniform(-30, 30))
    light = Light(tuple(rng.uniform(1.2, 2.6) * rng.uniform(0.8, 1, 3)), glow=rng.uniform(0.22, 0.42))
    camera = Camera(rng.uniform(-20, 20), rng.uniform(8, 32), rng.uniform(4.3, 5.3), 42, rng.uniform(-0.07, 0.07, 2))
    stage = Stage(*(placed(parts, (0, 0, -0.85)) for parts in (subject, around)), light)
    image = stage.photograph(camera, direction(rng.uniform(-75, 75), 45), SIZE, 4)[0].pixels
    margin = SIZE // 10
    tilted = Image.fromarray(image).rotate(rng.uniform(-12, 12), Image.Resampling.BICUBIC)
    return tilted.crop((margin, margin, SIZE - margin, SIZE - margin))


def draw(views: list[Path], answers: pd.DataFrame, out: str) -> None:
    figure = plt.figure(figsize=(11.2, 4.0), layout=ConstrainedLayoutEngine(h_pad=0.07))
    top, bottom = figure.subfigures(2, height_ratios=(1, 1.12))
    top.suptitle("The gallery: one studio view of each object", x=0.005, ha="left", weight="bold")
    bottom.suptitle("New scenes: which one is in the middle?", x=0.005, ha="left", weight="bold")
    for axes, path in zip(top.subplots(1, len(views)), views, strict=True):
        axes.imshow(Image.open(path))
        axes.set(xticks=[], yticks=[], xlabel=path.stem, frame_on=False)
    for axes, answer in zip(bottom.subplots(1, len(answers)), answers.itertuples(), strict=True):
        if answer.known:
            said, colour = answer.guess, "#12733f" if answer.right else "#c22b2b"
        else:
            said, colour = "unknown", "#9a6700" if answer.in_gallery else "#12733f"
        truth = "not in the gallery" if not answer.in_gallery else f"it is {answer.object}"
        verdict = "✓" if answer.known and answer.right else f"{'✓' if colour == '#12733f' else '✗'} {truth}"
        axes.imshow(Image.open(answer.path))
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(f"{said}\n{verdict}", color=colour, fontsize=9)
        axes.spines[:].set(color=colour, linewidth=3)
    figure.savefig(out, dpi=110, bbox_inches="tight", pil_kwargs={"quality": 80})


def main(work: str, out: str) -> None:
    """Every fourth scene shows an unknown object. Images that are in ``work`` already are kept."""
    known = iter(np.resize(np.random.default_rng(0).permutation(KNOWN), SCENES))
    names = [UNKNOWN[n // 4 % len(UNKNOWN)] if n % 4 == 3 else str(next(known)) for n in range(SCENES)]
    views = [Path(work, "studio", f"{name}.png") for name in KNOWN]
    scenes = [Path(work, "scenes", f"{seed}.png") for seed in range(SCENES)]
    for seed, path in [*((None, path) for path in views), *enumerate(scenes)]:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (studio(path.stem) if seed is None else scene(names[seed], seed)).save(path)
    labelled = pd.DataFrame({"path": scenes, "object": names})
    with TemporaryDirectory() as folder:
        gallery = Gallery(folder)
        gallery.add(Path(work, "studio"))
        scores = gallery.evaluate(labelled)
    print(scores)
    draw(views, scores.answers[:SHOWN], out)


if __name__ == "__main__":
    main(*sys.argv[1:])
