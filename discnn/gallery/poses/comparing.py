"""Comparing a render with a photograph, along short search lines across the render's edges.

A line across the outline looks for the place where the object's colours end, as in SRT3D (Stoiber et al., 2022), and
for an edge that runs the right way. A line across an inner edge looks for the render's pattern of light and dark.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from discnn.gallery.poses.geometry import rays_through
from pairs.images import Intrinsics
from pairs.mesh import Render

_OUTLINE_LINES, _INNER_LINES = 200, 150
_REGION_WEIGHT, _EDGE_WEIGHT, _PATTERN_WEIGHT = 1.0, 1.0, 5.0  # in the log likelihood
_HALF = 4  # pixels that count on each side of a place on a line
_FRINGE = 0.3  # pixels. A mixture of both sides' colours passes for background, so an object's own end early.
_BINS, _SECTORS = 16, 8
_BAND = 0.3  # of the object's size: the background whose colours are counted
_FAINT_EDGE, _NOISE = 3.0, 2.0  # in levels of 255
USUAL_SHADING = 0.5  # of a right pose in a real photograph
_FLAT = 0.03  # the mean squared gradient that noise leaves on a flat surface


class Lines(NamedTuple):
    """Search lines through ``points`` in the camera's frame, which run along ``directions`` in the image.

    ``likelihoods`` has a column for each pixel of a line, with the point in the middle. It says how much likelier than
    by chance the point's edge lies there. ``weights`` are low where the object is hidden.
    """

    points: np.ndarray
    directions: np.ndarray
    likelihoods: np.ndarray
    weights: np.ndarray


class Crop:
    """Part of a photograph, in which the object is about ``span`` pixels across after a ``zoom``.

    ``inside`` marks what lies in the photograph.
    """

    def __init__(self, pixels: np.ndarray, intrinsics: Intrinsics, span: int, zoom: float, inside: np.ndarray) -> None:
        self.intrinsics, self.span, self.size = intrinsics, span, (pixels.shape[1], pixels.shape[0])
        self._pixels, self._inside, self._fringe = pixels, inside, _FRINGE * max(zoom, 1)
        colours = _luma_and_chroma(pixels)
        self._luma, self._bins = colours[..., 0].copy(), _bins(colours)
        self._gradients = _gradients(colours * np.array([1, 2, 2], np.float32), 0.7)

    def compare(self, seen: Render, reach: int) -> tuple[Lines, Lines] | None:
        """The lines across the outline and those across inner edges, ``reach`` pixels each way, if it is in view."""
        mask = seen.mask.astype(np.uint8)
        rim, places, normals = _outline(mask)
        if len(rim) < 8 or not (mask * self._inside).any():
            return None
        depths = cv2.distanceTransform(mask, cv2.DIST_L2, 3)  # from the outline, inwards
        shaded = _luma_and_chroma(self._shaded(seen, depths))
        ownership = self._ownership(depths, places.mean(axis=0), shaded, reach)
        ownership = _sampled(ownership, _along(places - self._fringe * normals, normals, reach + _HALF - 0.5))
        scores = _REGION_WEIGHT * _region_scores(ownership)
        scores += _EDGE_WEIGHT * self._edge_scores(places, normals, reach)
        weights = _sampled(self._inside, (places - 0.04 * self.span * normals)[:, None])[:, 0]
        weights *= _sampled(self._inside, _along(places, normals, reach)).min(axis=1)

        def lines(
            pixels: np.ndarray, places: np.ndarray, across: np.ndarray, scores: np.ndarray, weights: np.ndarray
        ) -> Lines:
            points = rays_through(places, self.intrinsics) * seen.depth[pixels[:, 1], pixels[:, 0], None]
            return Lines(points, across, np.exp(scores) / (np.exp(scores).mean(axis=1, keepdims=True) + 0.5), weights)

        luma = shaded[..., 0].copy()
        inner, across = _inner_edges(luma, depths > 3)
        patterns = self._pattern_scores(luma, depths, inner, across, reach) if len(inner) else scores[:0]
        return (
            lines(rim, places, normals, scores, weights),
            lines(inner, inner, across, _PATTERN_WEIGHT * patterns, self._inside[inner[:, 1], inner[:, 0]]),
        )

    def shading(self, seen: Render) -> float:
        """From -1 to 1: how alike the changes of brightness inside the outline are.

        Two flat surfaces, and a part so thin that it has no inside, give ``USUAL_SHADING``.
        """
        depths = cv2.distanceTransform(seen.mask.astype(np.uint8), cv2.DIST_L2, 3)
        if not (inner := depths * self._inside > _HALF + 1).any():
            return USUAL_SHADING
        shaded = _luma_and_chroma(self._shaded(seen, depths))[..., 0].copy()
        ours, theirs = (np.dstack(_gradients(luma, 1.5))[inner] for luma in (shaded, self._luma))
        spread = np.sqrt(((ours**2).mean() + _FLAT) * ((theirs**2).mean() + _FLAT))
        return float(((ours * theirs).mean() + USUAL_SHADING * _FLAT) / spread)

    def _shaded(self, seen: Render, depths: np.ndarray) -> np.ndarray:
        """The render under the smooth light, and with the tint, that make it most like the photograph."""
        normals, albedo = seen.normals[seen.mask], (seen.colours[seen.mask] + np.float32(10)) / 255
        terms = np.column_stack([1 + 0 * normals[:, 0], normals, normals[:, :2] ** 2, normals[:, 0] * normals[:, 1]])
        priors = (self._inside * np.minimum(depths / (0.04 * self.span), 1))[seen.mask]
        every = slice(None, None, len(terms) // 800 + 1)
        some_terms, some_albedo, wanted = terms[every], albedo[every], self._pixels[seen.mask][every].astype(np.float32)
        weights, tint = priors[every], np.ones(3, np.float32)
        for _ in range(3):
            tinted = some_albedo * tint
            system = (some_terms.T * (weights * (tinted**2).sum(axis=1))) @ some_terms
            # Towards even light, and not towards none, which would turn a plain part's small faces dark.
            system += 1e-3 * (system[0, 0] + 1e-6) * np.diag([1e-3, *[1] * (len(system) - 1)])
            light = np.linalg.solve(system, some_terms.T @ (weights * (tinted * wanted).sum(axis=1)))
            lit = some_albedo * (some_terms @ light)[:, None]
            tint = (weights @ (lit * wanted) + 1) / (weights @ lit**2 + 1)
            errors = ((lit * tint - wanted) ** 2).sum(axis=1)
            weights = priors[every] / (1 + errors / (np.median(errors) + 10)) ** 2
        shaded = np.zeros_like(self._pixels)
        shaded[seen.mask] = (albedo * tint * (terms @ light)[:, None]).clip(0, 255)
        return shaded

    def _ownership(self, depths: np.ndarray, middle: np.ndarray, shaded: np.ndarray, reach: int) -> np.ndarray:
        """Each pixel's probability of being the object's, by the colours in and round the outline in its sector."""
        mask, doubt = depths > 0, 0.008 * self.span * reach
        heights = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
        y, x = np.indices(mask.shape, np.float32) - middle[::-1, None, None].astype(np.float32)
        sectors = (cv2.phase(x, y) * (_SECTORS / 2 / np.pi)).astype(np.intp) % _SECTORS * _BINS**3
        keys, count = (sectors + self._bins).ravel(), _SECTORS * _BINS**3
        own = np.bincount(keys, (np.minimum(depths / doubt, 1) * self._inside).ravel(), count)
        # The render's colours count too, since a wrong pose would otherwise teach the histogram its own mistake.
        own += np.bincount(sectors[mask] + _bins(shaded[mask]), minlength=count)
        around = np.minimum(heights / doubt, 1) * (heights < _BAND * self.span) * self._inside
        histograms = _smoothed(np.array([own, np.bincount(keys, around.ravel(), count)], np.float32))
        ours, theirs = histograms.take(keys, axis=1) + np.float32(1e-5)
        return (ours / (ours + theirs)).reshape(mask.shape)

    def _edge_scores(self, places: np.ndarray, normals: np.ndarray, reach: int) -> np.ndarray:
        """From 0 to 2: how far the colour changes along a line, and not across it, beside the rest of that line."""
        dx, dy = (_sampled(one, _along(places, normals, reach)) for one in self._gradients)
        x, y = normals.T[:, :, None, None].astype(np.float32)
        along, across = (np.sqrt(np.einsum("ijk,ijk->ij", one, one)) for one in (dx * x + dy * y, dx * y - dy * x))
        return 2 * (along - across).clip(0) / (along + along.mean(axis=1, keepdims=True) + _FAINT_EDGE)

    def _pattern_scores(
        self, luma: np.ndarray, depths: np.ndarray, places: np.ndarray, directions: np.ndarray, reach: int
    ) -> np.ndarray:
        """The correlation of a small patch of the render with the photograph, at each place on its line."""
        sideways = np.array([-3, -1, 1, 3])[:, None] * (directions[:, ::-1] * (1, -1))[:, None, None]

        def strips(image: np.ndarray, half: int) -> np.ndarray:
            return _sampled(image, _along(places, directions, half)[:, :, None] + sideways).reshape(len(places), -1)

        patches, counted = strips(luma, _HALF), (strips(depths, _HALF) > 1.5).astype(np.float32)
        counts = counted.sum(axis=1, keepdims=True)
        patches = (patches - (patches * counted).sum(axis=1, keepdims=True) / counts) * counted
        windows = sliding_window_view(strips(self._luma, reach + _HALF), patches.shape[1], axis=1)[:, ::4]
        spreads = np.einsum("ndk,ndk,nk->nd", windows, windows, counted)
        spreads += counts * _NOISE**2 - np.einsum("ndk,nk->nd", windows, counted) ** 2 / counts
        own_spreads = (patches**2).sum(axis=1, keepdims=True) + counts * _NOISE**2
        return np.einsum("ndk,nk->nd", windows, patches) / np.sqrt(spreads * own_spreads)


def _outline(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some of a mask's outermost pixels, the exact place of its edge beside each, and the normals there."""
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    pixels = np.concatenate([np.empty((0, 1, 2), np.int32), *contours])[:, 0]
    x, y = pixels[:: len(pixels) // _OUTLINE_LINES + 1].T
    soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1)
    inwards = np.column_stack([one[y, x] for one in _gradients(soft)])
    slopes = np.linalg.norm(inwards, axis=1)
    x, y, inwards, slopes = (one[slopes > 0.12] for one in (x, y, inwards, slopes))  # not a hair, or the crop's side
    pixels, normals = np.column_stack([x, y]), -inwards / slopes[:, None]
    return pixels, pixels + normals * ((soft[y, x] - 0.5) / slopes).clip(0, 1)[:, None], normals


def _inner_edges(luma: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels where brightness changes most, and the direction in which it does."""
    dx, dy = _gradients(luma, 0.8)
    strengths = cv2.magnitude(dx, dy) * allowed
    y, x = np.nonzero((strengths >= cv2.dilate(strengths, np.ones((2, 2), np.uint8))) & (strengths > 1))
    strongest = np.argsort(-strengths[y, x])[: 2 * _INNER_LINES]
    y, x = (one[strongest[:: len(strongest) // _INNER_LINES + 1]] for one in (y, x))
    return np.column_stack([x, y]), np.column_stack([dx[y, x], dy[y, x]]) / strengths[y, x, None]


def _region_scores(ownership: np.ndarray) -> np.ndarray:
    """The log likelihood that the object ends at each place of a line that runs outwards."""
    windows = sliding_window_view(0.8 * (2 * ownership - 1), 2 * _HALF, axis=1)
    return np.log1p(-windows * np.tanh(np.arange(0.5 - _HALF, _HALF, dtype=np.float32))).sum(axis=2)


def _smoothed(histograms: np.ndarray) -> np.ndarray:
    """Blurred across colours and sectors, with a sum of 1 in each sector."""
    blur = np.exp(-0.5 * (np.subtract.outer(*[np.arange(_BINS, dtype=np.float32)] * 2) / 0.6) ** 2)
    blur /= blur.sum(axis=0)
    same = np.eye(_SECTORS, dtype=np.float32)
    mixing = 4 / _SECTORS + 2 * same + np.roll(same, 1, axis=0) + np.roll(same, -1, axis=0)
    blurred = blur @ (blur @ (histograms.reshape(-1, _BINS, _BINS) @ blur)).reshape(-1, _BINS, _BINS**2)
    mixed = mixing @ blurred.reshape(2, _SECTORS, -1)
    return (mixed / (mixed.sum(axis=2, keepdims=True) + 1e-9)).reshape(2, -1)


def _luma_and_chroma(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb) - np.array([0, 128, 128], np.float32)


def _bins(colours: np.ndarray) -> np.ndarray:
    """Each colour's place in a histogram. Chroma is divided by luma, so that shade changes it little."""
    luma, red, blue = np.moveaxis(colours, -1, 0)
    shares = (np.sqrt(luma / 255), 0.5 + red / (luma + 40), 0.5 + blue / (luma + 40))
    first, second, third = ((share * _BINS).clip(0, _BINS - 1).astype(np.intp) for share in shares)
    return (first * _BINS + second) * _BINS + third


def _gradients(image: np.ndarray, blur: float = 0) -> tuple[np.ndarray, np.ndarray]:
    image = cv2.GaussianBlur(image, (0, 0), blur) if blur else image
    return cv2.Sobel(image, -1, 1, 0, scale=1 / 8), cv2.Sobel(image, -1, 0, 1, scale=1 / 8)


def _along(places: np.ndarray, directions: np.ndarray, reach: float) -> np.ndarray:
    """(lines, steps, 2): places a pixel apart, from ``-reach`` to ``reach``."""
    return places[:, None] + np.arange(-reach, reach + 0.5)[:, None] * directions[:, None]


def _sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis(places.reshape(len(places), -1, 2), 2, 0).astype(np.float32, order="C")
    values = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(*places.shape[:-1], *image.shape[2:])
