"""One object, drawn in a random pose from its views or from its mesh."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from discnn.data.light import OF_SCENES, hue_turned, shaded
from discnn.data.synthetic_scenes.canvas import UNKNOWN, Layer, tight
from discnn.data.synthetic_views.composing import place
from pairs.images import Picture, border
from pairs.mesh.mesh import Mesh
from pairs.mesh.rasteriser import render
from pairs.outline import is_cropped, main_object, outline

# A cutout has a known outline, a crop is all object, and a photograph has its object somewhere near the middle.
Kind = Literal["mesh", "cutout", "crop", "photograph"]
_LONGEST_SIDE, _SMALLEST_PHOTOGRAPH = 320, 256
_KEPT_VIEWS = 512
_LEAST_FILLED = 0.4  # an image that was cropped to its object is mostly object, so a smaller outline is of its print
_TILT = {"cutout": 55.0, "crop": 25.0, "photograph": 25.0}  # degrees, at most
_LEAST_CHANGE, _LEAST_CHANGED = 30, 0.08  # in grey levels, and as a share of a look-alike's pixels


class Cutout(NamedTuple):
    """A view as uint8 RGBA, with its object opaque."""

    pixels: np.ndarray
    kind: Kind


@lru_cache(_KEPT_VIEWS)
def cutout_of(read: Callable[[], Picture]) -> Cutout:
    pixels, kind = _plainly_cut(read())
    if kind == "photograph":
        pixels[..., 3] = 255 * main_object(pixels[..., :3].copy()).view(np.uint8)
    return Cutout(pixels, kind)


def is_whole_photograph(picture: Picture) -> bool:
    return _plainly_cut(picture).kind == "photograph"


def _plainly_cut(picture: Picture) -> Cutout:
    """By its mask or its backdrop. With neither, all of it is opaque."""
    scale = min(1, _LONGEST_SIDE / max(picture.pixels.shape[:2]))
    size = np.rint(scale * np.array(picture.pixels.shape[1::-1])).clip(1).astype(int).tolist()
    pixels = cv2.resize(picture.pixels, size, interpolation=cv2.INTER_AREA)
    inside = outline(pixels, picture.mask).view(np.uint8)
    if picture.mask is None and is_cropped(picture.pixels) and inside.mean() < _LEAST_FILLED and _is_tinted(pixels):
        inside = np.ones_like(inside)
    if not inside.all():
        # The outline's outermost pixels are part backdrop, and their halo would give the object away.
        eroded = cv2.erode(inside, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        return Cutout(np.dstack([pixels, 255 * (eroded if 2 * eroded.sum() > inside.sum() else inside)]), "cutout")
    is_crop = picture.box or is_cropped(picture.pixels) or max(size) < _SMALLEST_PHOTOGRAPH
    return Cutout(np.dstack([pixels, 255 * inside]), "crop" if is_crop else "photograph")


def _is_tinted(pixels: np.ndarray) -> bool:
    """Whether the border has a colour, and so is not a studio's white, grey or black."""
    return bool(np.ptp(np.median(border(pixels), axis=0)) > _LEAST_CHANGE)


class Look(NamedTuple):
    """One view or mesh of an object. ``draw(rng, side, roll)`` gives it with a longer side of about ``side``.

    A view is rolled by ``roll`` degrees. A mesh is seen from any side, and rolled from upright.
    """

    kind: Kind
    draw: Callable[[np.random.Generator, float, float], Layer]


class Subject(NamedTuple):
    """An object's ``number`` (or ``UNKNOWN``), its ``name``, a reader for each of its ``views``, and its ``mesh``.

    ``photographs`` show in a setting what the views or the mesh show alone.
    """

    number: int
    name: str
    views: Sequence[Callable[[], Picture]]
    mesh: Mesh | None = None
    photographs: Sequence[Callable[[], Picture]] = ()

    def look(self, rng: np.random.Generator, choice: int | None = None) -> Look:
        """A random view, or the one that ``choice`` counts round to. With a mesh, every other choice is the mesh."""
        index = int(rng.integers(2**31)) if choice is None else choice
        if (mesh := self.mesh) and (index % 2 == 0 or not self.views):
            return Look("mesh", lambda *how: _rendered(mesh, *how)._replace(object=self.number))
        index = index // (2 if mesh else 1) % len(self.views)
        cutout = cutout_of(self.views[index])

        def draw(rng: np.random.Generator, side: float, roll: float) -> Layer:
            layer = tight(_warped(rng, cutout, index, side, _TILT[cutout.kind], roll))
            return layer._replace(pixels=OF_SCENES.unevenly(rng, layer.pixels), object=self.number)

        return Look(cutout.kind, draw)


def _rendered(mesh: Mesh, rng: np.random.Generator, side: float, roll: float) -> Layer:
    forward = rng.normal(size=3)
    forward /= np.linalg.norm(forward)
    pose = mesh.seen_along(forward, rng.uniform(6, 20), roll)
    seen = mesh.extremes @ pose[:3, :3].T + pose[:3, 3]
    seen = seen[:, :2] / seen[:, 2:]
    focal = side / np.ptp(seen, axis=0).max()
    (cx, cy), size = 1 - focal * seen.min(axis=0), np.ceil(focal * np.ptp(seen, axis=0)).astype(int) + 3
    found = render(mesh, pose, (focal, focal, cx, cy), size.tolist())
    # A mesh with no colour may be any, and so has to be found by its shape.
    paint = found.colours if mesh.has_colour else (rng.uniform(20, 230) + rng.normal(0, 60, 3)).clip(0, 255)
    colours = shaded(rng, paint.astype(np.float32), found.normals)
    colours = np.where(found.mask[..., None], colours, cv2.dilate(colours * found.mask[..., None], np.ones((3, 3))))
    alpha = cv2.GaussianBlur(255 * found.mask.view(np.uint8), (3, 3), 0.5)
    pixels = OF_SCENES.unevenly(rng, np.dstack([colours, alpha]))
    return tight(Layer(pixels, places=mesh.places(found.points, forward).astype(np.float32)))


def _places(width: int, height: int, index: int) -> np.ndarray:
    x, y = np.meshgrid(np.arange(width, dtype="f4"), np.arange(height, dtype="f4"))
    return cv2.merge([2 * (x + 0.5) / width - 1, 2 * (y + 0.5) / height - 1, np.full_like(x, 4 * index)])


def _warped(rng: np.random.Generator, cutout: Cutout, index: int, side: float, tilt: float, roll: float) -> Layer:
    """The view as a flat card, turned in space and seen in perspective."""
    pixels = tight(Layer(cutout.pixels)).pixels
    size = side / max(pixels.shape[:2]) * np.array(pixels.shape[1::-1]) * np.exp(rng.normal(0, 0.05, 2))
    size = np.rint(size).clip(2).astype(int)
    pixels = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA if side < len(pixels) else cv2.INTER_CUBIC)
    frame = int(size.max())
    centring = np.array([[1, 0, (frame - size[0]) / 2], [0, 1, (frame - size[1]) / 2], [0, 0, 1]])
    homography = place(frame, [*rng.triangular(-tilt, 0, tilt, 2), roll], 1, (0, 0)).homography @ centring
    corners = cv2.perspectiveTransform(np.array([[[0, 0], [1, 0], [1, 1], [0, 1]]], float) * size, homography)[0]
    homography = np.array([[1, 0, -corners[:, 0].min()], [0, 1, -corners[:, 1].min()], [0, 0, 1]]) @ homography
    out = np.ceil(np.ptp(corners, axis=0)).clip(1).astype(int).tolist()
    warped = cv2.warpPerspective(pixels, homography, out, borderMode=cv2.BORDER_REPLICATE)
    alpha = cv2.warpPerspective(pixels[..., 3].copy(), homography, out)
    if cutout.kind != "cutout":  # its edge is not the object's, so it fades into what lies behind
        soft = 1 + 2 * round(size.min() * rng.uniform(0, 0.05))
        alpha = cv2.blur(alpha, (soft, soft), borderType=cv2.BORDER_CONSTANT)
    warped[..., 3] = alpha
    places = _places(int(size[0]), int(size[1]), index)
    return Layer(warped, places=cv2.warpPerspective(places, homography, out, borderMode=cv2.BORDER_REPLICATE))


def lookalike(rng: np.random.Generator, layer: Layer, donor: Layer) -> Layer:
    """Another product of the same range: one of its colours differs, or a part has other print, or all does."""
    own, shown = cv2.cvtColor(layer.pixels, cv2.COLOR_RGBA2RGB), layer.pixels[..., 3] > 127
    if (kind := rng.random()) < 0.4:
        hue, saturation, _ = cv2.split(cv2.cvtColor(own, cv2.COLOR_RGB2HSV))
        weights = (shown * saturation.astype(float) ** 2).ravel() + 1e-9
        chosen = int(hue.flat[rng.choice(hue.size, p=weights / weights.sum())])
        region, other = abs((hue.astype(int) - chosen + 90) % 180 - 90) < rng.uniform(15, 60), hue_turned(rng, own)
    else:
        inner = donor.pixels[len(donor.pixels) // 8 : len(donor.pixels) * 7 // 8 + 1, ::-1, :3]
        other = hue_turned(rng, cv2.resize(inner, layer.size.tolist()))
        reach = rng.uniform([0.25, 0.1], [0.7, 0.25]) if kind < 0.85 else np.ones(2)
        x, y = (abs(np.linspace(0, 1, length) - rng.uniform(0.25, 0.75)) for length in layer.size)
        region = (y < reach[1])[:, None] & (x < reach[0])
    pixels = np.dstack([np.where(region[..., None], other, own), layer.pixels[..., 3]])
    change = cv2.blur(cv2.absdiff(pixels, layer.pixels).max(axis=2), (max(layer.size.max() // 16, 1),) * 2)
    changed = change > _LEAST_CHANGE
    if (changed & shown).sum() < _LEAST_CHANGED * shown.sum():
        return layer
    return layer._replace(pixels=pixels, changed=changed, object=layer.object if kind < 0.85 else UNKNOWN)
