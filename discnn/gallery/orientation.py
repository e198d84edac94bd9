"""How an object is turned, by comparing a photograph's patches in place with those of views of known orientation.

A view becomes a template: the patches of a square around its outline. A coarse search tries spread-out templates at
every roll, size and place near the photograph's middle. The best few are refined: the photograph is cut again to line
up with the template, and compared with the templates around it. The idea is FoundPose's (Örnek et al., 2024).
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from safetensors.numpy import load, save
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from discnn.gallery.features import encode, square_around
from discnn.gallery.matching import inside, signs
from discnn.gallery.storage import Store, View
from discnn.models.onnx_encoder import OnnxEncoder
from pairs.images import Picture
from pairs.mesh import Mesh
from pairs.outline import outline
from pairs.rotations import degrees_between


class _Moves(NamedTuple):
    """Changes to a window: shifts in shares of its side, factors of its size, and rolls in degrees.

    The patches are compared by their first few principal ``units``.
    """

    units: int
    shifts: tuple[float, ...]
    sizes: tuple[float, ...]
    rolls: tuple[float, ...]


_KEY_DEGREES = 22.0
_UNITS = 48
_WIDE = _Moves(24, (-0.16, -0.08, 0, 0.08, 0.16), (0.38, 0.48, 0.6, 0.75, 0.95, 1.2), (0,))
_MEDIUM = _Moves(_UNITS, (-0.07, 0, 0.07), (0.85, 1, 1.18, 1.4), (-15, 0, 15))
_FINE = _Moves(_UNITS, (-0.04, 0, 0.04), (0.92, 1, 1.09), (-10, -5, 0, 5, 10))
_QUARTERS = (0, 90, 180, 270)
_OBJECTS, _GUESSES, _ROUNDS = 2, 3, 2
_CLOSE = 0.05  # in mean cosine: what is further behind the best is not refined
_NEAR_DEGREES = 35.0
_MARGIN = 1.15
_BLUR = 0.5  # patches
_ROLL_COST, _SIZE_COST, _SHIFT_COST = 0.01, 0.02, 0.3
_SOFTNESS = 0.01


class Pose(NamedTuple):
    """The best ``view`` of an object, its ``score``, and the (3, 3) ``rotation`` from object to camera."""

    score: float
    view: View
    rotation: np.ndarray


class Window(NamedTuple):
    """A square in an image. Its point z, from -0.5 - 0.5j to 0.5 + 0.5j, is the pixel ``centre + turn * z``."""

    centre: complex
    turn: complex

    def then(self, inner: "Window") -> "Window":
        return Window(self.centre + self.turn * inner.centre, self.turn * inner.turn)

    def cut(self, pixels: np.ndarray, size: int, fill: Sequence[float] = (0, 0, 0)) -> np.ndarray:
        step = self.turn / size
        if abs(step) > 1.5:
            pixels = cv2.GaussianBlur(pixels, (0, 0), abs(step) / 2.5)
        corner = self.centre - (1 + 1j) * (step * (size - 1) + 1) / 2
        affine = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
        return cv2.warpAffine(pixels, affine, (size, size), None, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, 0, fill)


_Look = Callable[[Window], np.ndarray]


def _patches(encoder: OnnxEncoder, crop: np.ndarray) -> np.ndarray:
    _, grid = encode(encoder, crop)
    return grid.reshape(-1, grid.shape[2])


@cache
def _grid(patches: int) -> np.ndarray:
    """Each patch's point in a ``Window``."""
    steps = (np.arange(side := round(patches**0.5)) + 0.5) / side - 0.5
    return (steps + 1j * steps[:, None]).ravel()


def is_apart(quaternion: Sequence[float], others: Sequence[Sequence[float]] | np.ndarray, degrees: float) -> bool:
    """Whether a rotation is more than ``degrees`` from all the others."""
    return bool((abs(np.reshape(others, (-1, 4)) @ quaternion) < np.cos(np.radians(degrees / 2))).all())


def rolled(quaternion: Sequence[float], radians: float) -> np.ndarray:
    """A view's (3, 3) rotation after its image is turned clockwise."""
    return (Rotation.from_rotvec([0, 0, radians]) * Rotation.from_quat(np.roll(quaternion, -1))).as_matrix()


def mesh_symmetries(store: Store, object: str) -> np.ndarray:
    """(count, 3, 3) with the identity first: an object's ``rotation`` looks like ``rotation @ S`` for each of them."""
    if (stored := store.object_part(object, "mesh")) is None:
        return np.eye(3)[None]
    mesh = Mesh.from_bytes(stored)
    return mesh.upright @ mesh.symmetries[:, :3, :3] @ mesh.upright.T


def template(encoder: OnnxEncoder, picture: Picture) -> bytes:
    """A view's template, within its outline. A photograph that has no outline stands for its middle."""
    pixels, marked = picture.pixels, outline(picture.pixels, picture.mask)
    height, width = marked.shape
    if marked.all():
        rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        marked = rows**2 + columns**2 <= max(0.8**2, (rows**2 + columns**2).min())
    left, top, right, bottom = square_around(marked)
    window, size = Window(complex(left + right, top + bottom) / 2, _MARGIN * (right - left)), encoder.framing.size
    fill = np.median(pixels[~marked], axis=0).tolist() if not marked.all() else (0, 0, 0)
    patches = _patches(encoder, window.cut(pixels, size, fill))
    within = inside(window.cut(marked.astype(np.float32), size), round(len(patches) ** 0.5)).ravel()
    share = np.array([abs(window.turn) / max(height, width)])
    return save({"signs": np.packbits(patches > 0, axis=1), "inside": within, "share": share})


class Templates:
    """The ``stored`` templates of one object's ``views``. ``keys`` are places of some that are spread all round."""

    def __init__(self, views: list[View], stored: list[bytes]) -> None:
        parts, quaternions, keys = [load(one) for one in stored], np.array([view.rotation for view in views]), [0]
        for place, quaternion in enumerate(quaternions):
            keys += [place] * is_apart(quaternion, quaternions[keys], _KEY_DEGREES)
        self.views, self.keys = views, np.array(keys)
        self.rotations = Rotation.from_quat(np.roll(quaternions, -1, axis=1)).as_matrix()
        self.shares = np.stack([one["share"] for one in parts])
        seen = np.concatenate([signs(parts[key]["signs"][parts[key]["inside"]]) for key in keys])
        self.basis = np.linalg.eigh(seen.T @ seen)[1][:, : -_UNITS - 1 : -1].copy()
        # Scaled so that a product with a photograph's patches is their mean cosine inside the outline.
        within = np.stack([one["inside"] for one in parts]).astype(np.float32)
        self.table = np.stack([signs(one["signs"]) @ self.basis for one in parts])
        self.table *= (within / within.sum(axis=1, keepdims=True))[..., None]


class _Fit(NamedTuple):
    """A template, and the window of the photograph that it fits best."""

    score: float
    template: int
    window: Window
    rotation: np.ndarray


def estimate(encoder: OnnxEncoder, picture: Picture, objects: dict[str, Templates]) -> dict[str, Pose]:
    """The likeliest pose of each of these objects, in a photograph that shows one of them near its middle."""
    height, width = picture.pixels.shape[:2]
    whole = Window(complex(width, height) / 2, max(height, width))
    fill = picture.pixels.mean(axis=(0, 1)).tolist()

    @cache
    def look(window: Window) -> np.ndarray:
        return _patches(encoder, whole.then(window).cut(picture.pixels, encoder.framing.size, fill))

    first = {
        name: [_fits(own, own.keys, look, [window], _WIDE)[0] for window in _spun(Window(0, 1), _QUARTERS)]
        for name, own in objects.items()
    }
    found = {name: max(fits, key=lambda fit: fit.score) for name, fits in first.items()}
    ranked = sorted(found, key=lambda name: -found[name].score)
    close = [name for name in ranked[:_OBJECTS] if found[name].score > found[ranked[0]].score - _CLOSE]
    for name in close:
        own, place = objects[name], found[name].window
        likely = [2 * quarter for quarter, fit in enumerate(first[name]) if fit.score > found[name].score - _CLOSE]
        eighths = sorted({(eighth + step) % 8 for eighth in likely for step in (-1, 0, 1)})
        windows = _spun(Window(place.centre, abs(place.turn)), [45 * eighth for eighth in eighths])
        guesses = _apart(_fits(own, own.keys, look, windows, _MEDIUM))
        found[name] = max((_refined(own, guess, look) for guess in guesses), key=lambda fit: fit.score)
    return {name: Pose(fit.score, objects[name].views[fit.template], fit.rotation) for name, fit in found.items()}


def _spun(window: Window, rolls: Sequence[int]) -> list[Window]:
    return [window.then(Window(0, np.exp(1j * np.radians(roll)))) for roll in rolls]


def _apart(fits: list[_Fit]) -> list[_Fit]:
    """The best fit, and the next few that are nearly as good and turned quite otherwise."""
    kept = fits[:1]
    for fit in fits:
        is_new = all(degrees_between(fit.rotation, one.rotation) > _NEAR_DEGREES for one in kept)
        if is_new and fit.score > fits[0].score - _CLOSE and len(kept) < _GUESSES:
            kept.append(fit)
    return kept


def _refined(own: Templates, best: _Fit, look: _Look) -> _Fit:
    """Line the photograph up with the best template, and take the mean of those around it by how well they fit."""
    for _ in range(_ROUNDS):
        near = np.flatnonzero(degrees_between(own.rotations, own.rotations[best.template]) < _NEAR_DEGREES)
        fits = _fits(own, near, look, [best.window], _FINE)
        best = fits[0]
    weights = softmax([fit.score / _SOFTNESS for fit in fits])
    return best._replace(rotation=Rotation.from_matrix([fit.rotation for fit in fits]).mean(weights).as_matrix())


def _fits(own: Templates, templates: np.ndarray, look: _Look, windows: list[Window], moves: _Moves) -> list[_Fit]:
    """Each template's best fit among all moves of these windows, best first. A move needs no pass of the model."""
    seen = [look(window) for window in windows]
    shifts, turns, sampler = _sampler(moves, len(seen[0]))
    basis = own.basis[: seen[0].shape[1], : moves.units]
    table = own.table[templates, :, : moves.units].reshape(len(templates), -1)
    cosines = np.hstack([table @ (sampler @ (one @ basis)).reshape(len(shifts), -1).T for one in seen])
    centres, turns = np.concatenate([window.then(Window(shifts, turns)) for window in windows], axis=1)  # type: ignore[arg-type]
    # Among equal fits, an object is likelier upright, in the middle, and as large as in its views.
    costs = _ROLL_COST * (1 - np.cos(np.angle(turns))) + _SHIFT_COST * abs(centres) ** 2
    scores = cosines - costs - _SIZE_COST * np.log(abs(turns) / own.shares[templates]) ** 2
    best = scores.argmax(axis=1)
    rotations = Rotation.from_rotvec(np.angle(turns[best, None]) * [0, 0, 1]).as_matrix() @ own.rotations[templates]
    rows = zip(scores.max(axis=1).tolist(), templates, map(Window, centres[best], turns[best]), rotations, strict=True)
    return sorted((_Fit(*row) for row in rows), key=lambda fit: -fit.score)


@cache
def _sampler(moves: _Moves, patches: int) -> tuple[np.ndarray, np.ndarray, csr_array]:
    """Each move's shift and turn, and the matrix that takes a window's patches to those of all its moves."""
    across, down, sizes, rolls = (one.ravel() for one in np.meshgrid(moves.shifts, *moves[1:]))
    shifts, turns, grid = across + 1j * down, sizes * np.exp(1j * np.radians(rolls)), _grid(patches)
    points = (shifts[:, None] + turns[:, None] * grid).reshape(-1, 1)
    # A Gaussian blurs alike on and between patches, where bilinear weights would favour no move at all.
    weights = softmax(-(abs(points - grid) ** 2) * patches / (2 * _BLUR**2), axis=1).astype(np.float32)
    return shifts, turns, csr_array(np.where(weights > 0.01, weights, 0))
