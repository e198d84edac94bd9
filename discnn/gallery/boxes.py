"""From a photograph to boxes: the detector on an image pyramid, and its cells' votes."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from discnn.metrics.search import unit
from discnn.models.patch_features import BOX_UNIT
from pairs.cpus import map_on_cores

LEAST_SCORE = 0.2
# A level's size is the image's longer side in pixels, and a box's is its longer side in tiles.
_FIRST_LEVEL, _FINEST_LEVEL, _FINER, _COARSER = 896, 2688, 1.5, 2.67
_MOST_ENLARGEMENT = 1.5
_SMALL, _LARGE = 0.33, 0.65
_SURE = 0.5
_OVERLAP = 1 / 6  # of a tile
_SAME_BOX, SAME_OBJECT = 0.6, 0.45  # IoUs: of the votes that are averaged, and of boxes that are one object
_FULL_SUPPORT = 0.6  # the share of a box that its votes must cover, by their scores, for its full score
_MOST_BOXES = 1000

Encode = Callable[[np.ndarray], np.ndarray]


class Boxes(NamedTuple):
    """(count, 4) ``corners`` in pixels, each with a ``score`` and an identity ``embedding`` of length 1."""

    corners: np.ndarray
    scores: np.ndarray
    embeddings: np.ndarray

    def take(self, rows: np.ndarray) -> "Boxes":
        return Boxes(*(part[rows] for part in self))


class Detector(NamedTuple):
    """``encode`` takes a uint8 square of ``tile`` pixels to its patch features, ``side`` a side.

    ``head`` takes any grid of those to each cell's embedding and values.
    """

    encode: Encode
    head: Callable[[np.ndarray], list[np.ndarray]]
    tile: int
    side: int

    def search(self, pixels: np.ndarray, level: float) -> Boxes:
        embeddings, values = self.head(grid_features(pixels, level / self.tile, self.tile, self.side, self.encode))
        return elected(votes(embeddings, values, pixels.shape[1::-1]), pixels.shape[1] / values.shape[1])


def glance(detector: Detector, pixels: np.ndarray) -> Boxes:
    """The boxes that one tile shows, which misses small objects."""
    return merged([detector.search(pixels, detector.tile)])


def find(detector: Detector, pixels: np.ndarray) -> Boxes:
    """The objects' boxes, the surest first.

    Coarser levels find what is too large for the first. Finer ones are searched while most objects are small and the
    image has the detail.
    """
    longest, tile, search = max(pixels.shape[:2]), detector.tile, partial(detector.search, pixels)

    def in_tiles(found: Boxes, level: float) -> np.ndarray:
        return (found.corners[:, 2:] - found.corners[:, :2]).max(axis=1) * level / longest / tile

    level = max(min(_FIRST_LEVEL, _MOST_ENLARGEMENT * longest), tile)
    levels = {level: search(level)}
    while level * _FINER <= min(_FINEST_LEVEL, _MOST_ENLARGEMENT * longest):
        sure = in_tiles(levels[level], level)[levels[level].scores >= _SURE]
        if len(sure) and np.median(sure) > _SMALL:
            break
        level *= _FINER
        levels[level] = search(level)
    while (level := min(levels)) > _LARGE * tile:
        level = max(level / _COARSER, _LARGE * tile)
        levels[level] = search(level)
    # Each size of box is left to the finest level at which it is not large. The ranges overlap a little.
    order, kept = sorted(levels, reverse=True), []
    for finer, level in zip([np.inf, *order], order, strict=False):
        sizes = in_tiles(levels[level], level)
        kept.append(levels[level].take((sizes <= 1.2 * _LARGE) & (sizes >= _LARGE / 1.3 * level / finer)))
    return merged(kept)


def grid_features(pixels: np.ndarray, tiles: float, tile: int, side: int, encode: Encode) -> np.ndarray:
    """The patch features of an image that is scaled to so many ``tiles`` of ``tile`` pixels and ``side`` patches.

    Tiles overlap, and each patch comes from the tile whose middle is nearest. A side shorter than a tile is padded.
    """
    shape = np.rint(np.array(pixels.shape[:2]) / max(pixels.shape[:2]) * tiles * side).clip(1).astype(int)
    size = np.ceil(shape * tile / side).astype(int)
    resample = cv2.INTER_AREA if size[0] < len(pixels) else cv2.INTER_CUBIC
    scaled = cv2.resize(pixels, size[::-1].tolist(), interpolation=resample)
    scaled = np.pad(scaled, [*((0, max(tile - length, 0)) for length in size), (0, 0)], constant_values=114)
    starts = [
        np.linspace(0, max(length - side, 0), 1 + max(int(np.ceil((length - side) / side / (1 - _OVERLAP))), 0))
        .round()
        .astype(int)
        for length in shape
    ]
    corners = list(product(*(one * tile // side for one in starts)))
    found = [own for _, own in map_on_cores(lambda at: encode(scaled[at[0] :, at[1] :][:tile, :tile].copy()), corners)]
    stacked = np.reshape(found, (*map(len, starts), *found[0].shape))
    patches = [np.arange(length) for length in shape]
    down, across = (
        abs(own[:, None] - one - (side - 1) / 2).argmin(axis=1) for own, one in zip(patches, starts, strict=True)
    )
    return stacked[down[:, None], across, (patches[0] - starts[0][down])[:, None], patches[1] - starts[1][across]]


def votes(embeddings: np.ndarray, values: np.ndarray, size: tuple[int, int]) -> Boxes:
    """The box that each cell with a fair score votes for, in an image of this width and height."""
    scores = expit(values[..., 0])
    rows, columns = np.nonzero(scores >= LEAST_SCORE / 2)
    centres, reach = np.column_stack([columns, rows]) + 0.5, BOX_UNIT * np.exp(values[rows, columns, 1:].clip(max=5))
    corners = np.hstack([centres - reach[:, :2], centres + reach[:, 2:]]) / np.tile(scores.shape[::-1], 2)
    return Boxes(corners.clip(0, 1) * np.tile(size, 2), scores[rows, columns], unit(embeddings[rows, columns]))


def overlaps(box: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A box's IoU with each of the others, and the share of each of these that lies inside it."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
    areas = (others[:, 2:] - others[:, :2]).prod(axis=1) + 1e-9
    return shared / (areas + (box[2:] - box[:2]).prod() - shared), shared / areas


def elected(cast: Boxes, cell: float) -> Boxes:
    """Non-maximum suppression that averages the votes for one box. A box that few cells vote for scores less."""
    rest, found = cast.take(np.argsort(-cast.scores, kind="stable")), list[tuple]()
    while len(rest.scores) and rest.scores[0] >= LEAST_SCORE and len(found) < _MOST_BOXES:
        box = rest.corners[0]
        for _ in range(2):
            alike = rest.take(overlaps(box, rest.corners)[0] >= min(_SAME_BOX, overlaps(box, rest.corners)[0].max()))
            box = np.average(alike.corners, axis=0, weights=alike.scores**2)
        support = alike.scores.sum() * cell**2 / ((box[2:] - box[:2]).prod() + 1e-9)
        found.append(
            (box, rest.scores[0] * min(support / _FULL_SUPPORT, 1) ** 0.5, unit(alike.scores @ alike.embeddings))
        )
        is_other = overlaps(box, rest.corners)[0] < SAME_OBJECT
        is_other[0] = False
        rest = rest.take(is_other)
    return Boxes(*map(np.array, zip(*found, strict=True))) if found else cast.take(np.arange(0))


def merged(levels: list[Boxes]) -> Boxes:
    """The surest first, less those that repeat a surer one."""
    every = Boxes(*map(np.concatenate, zip(*levels, strict=True)))
    kept: list[int] = []
    for row in np.argsort(-every.scores, kind="stable")[: (every.scores >= LEAST_SCORE).sum()]:
        if not (overlaps(every.corners[row], every.corners[kept])[0] >= SAME_OBJECT).any():
            kept.append(row)
    return every.take(np.array(kept[:_MOST_BOXES], int))
