"""Schemes: which views of a sequence form a pair, and the label of the change between them."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from pairs.errors import InputError, some, unknown
from pairs.manifest import QUATERNION, column, has
from pairs.rotations import directions, view_angles

MAX_PAIRS = 200_000_000
_LABEL_DEGREES = 22.5

# An iLab move is (camera, change of camera, change of rotation). It stays inside one chain of cameras.
_CHAINS = (range(5), range(5, 11))


def _moves(*changes: tuple[int, int]) -> list[tuple[int, int, int]]:
    return [(c, up, turn) for up, turn in changes for chain in _CHAINS for c in chain if c + up in chain]


ILAB_MOVES = {
    "ilab-7": _moves((2, 0)),
    "ilab-11": _moves((0, 1)),
    "ilab-18": _moves((2, 0), (0, 1)),
    "ilab-56": _moves((0, 1), (0, 2), (1, 0), (2, 0), (-1, 1), (1, 1)),
}
SCHEMES = (*ILAB_MOVES, "gaps:N,N,...", "neighbours")


@dataclass(frozen=True)
class Pairs:
    """``left`` and ``right`` are manifest rows and ``label`` indexes ``labels``; each has shape (pairs,).

    Pairs from a motion file have the label -1, and ``rotation``: (pairs, 3) rotation vectors, NaN where unreliable.
    """

    left: np.ndarray
    right: np.ndarray
    label: np.ndarray
    labels: list[str]
    rotation: np.ndarray | None = None

    @classmethod
    def none(cls) -> "Pairs":
        empty = np.zeros(0, np.int64)
        return cls(empty, empty, empty, [])

    def __len__(self) -> int:
        return len(self.left)

    def within(self, rows: np.ndarray) -> "Pairs":
        """The pairs with both views among ``rows``, a boolean for each manifest row."""
        keep = rows[self.left] & rows[self.right]
        rotation = None if self.rotation is None else self.rotation[keep]
        return Pairs(self.left[keep], self.right[keep], self.label[keep], self.labels, rotation)


def make_pairs(manifest: pd.DataFrame, scheme: str, neighbour_degrees: float = 50.0) -> Pairs:
    """All pairs of a scheme. Only the labels that occur are listed. A scheme with no pair is an error."""
    name = scheme.strip().lower()
    if name in ILAB_MOVES:
        pairs = _ilab(_views(manifest, scheme, "camera", "rotation"), ILAB_MOVES[name])
        why = "no sequence has both views of any of its camera pairs"
    elif name.startswith("gaps"):
        pairs = _gaps(_views(manifest, scheme, "frame"), _parse_gaps(name))
        why = "no two frame numbers of a sequence differ by such a gap"
    elif name == "neighbours":
        if has(manifest, *QUATERNION):
            manifest = manifest.assign(
                **dict(zip(("azimuth", "elevation", "roll"), view_angles(manifest).T, strict=True))
            )
        pairs = _neighbours(_views(manifest, scheme, "azimuth"), neighbour_degrees)
        why = f"no two views of a sequence are within neighbour_degrees={neighbour_degrees:g} of each other"
    else:
        raise unknown("--scheme", scheme, SCHEMES)
    if not len(pairs):
        raise InputError(f"--scheme {scheme} yields no pair: {why}.")
    return pairs


def _views(manifest: pd.DataFrame, scheme: str, *needed: str) -> pd.DataFrame:
    """The rows that a scheme can use, indexed by their place in the manifest, with sequences numbered."""
    if not has(manifest, "sequence", *needed):
        raise InputError(
            f"--scheme {scheme} yields no pair: it needs each image's object and {' and '.join(needed)}, "
            "which this source does not give. Choose another scheme, or add the columns in a manifest."
        )
    views = manifest.reset_index(drop=True).dropna(subset=["sequence", *needed])
    return views.assign(sequence=pd.factorize(views["sequence"])[0])


def _parse_gaps(scheme: str) -> list[int]:
    if not re.fullmatch(r"gaps\s*:\s*[1-9]\d{0,8}(\s*,\s*[1-9]\d{0,8})*", scheme):
        raise InputError(f"--scheme {scheme}: give the gaps as whole numbers above 0, as in gaps:5,10.")
    return sorted({int(gap) for gap in re.findall(r"\d+", scheme)})


def _join(views: pd.DataFrame, along: str, moves: dict[str, tuple[int, int, int]]) -> Pairs:
    """For each labelled move (camera, change of camera, change of ``along``), the views it joins."""
    places = pd.MultiIndex.from_arrays([views[name].to_numpy(np.int64) for name in ("sequence", "camera", along)])
    if not places.is_unique:
        raise InputError(
            f"These images have the same sequence, camera and {along} as another, so their partners are "
            f"ambiguous: {some(views['path'][places.duplicated()])}. Give each take its own sequence."
        )
    rows = views.index.to_numpy()
    sequence, camera, position = (places.get_level_values(level).to_numpy() for level in range(3))
    lefts, rights, labels = [], [], []
    for label, (start, camera_change, change) in moves.items():
        at = np.flatnonzero(camera == start)
        wanted = pd.MultiIndex.from_arrays([sequence[at], camera[at] + camera_change, position[at] + change])
        partner = places.get_indexer(wanted)
        if (found := partner >= 0).any():
            lefts.append(rows[at[found]])
            rights.append(rows[partner[found]])
            labels.append(label)
    if not labels:
        return Pairs.none()
    label_index = np.repeat(np.arange(len(labels)), [len(part) for part in lefts])
    return Pairs(np.concatenate(lefts), np.concatenate(rights), label_index, labels)


def _ilab(views: pd.DataFrame, moves: list[tuple[int, int, int]]) -> Pairs:
    named = {f"camera {c} to {c + up}, rotation {turn:+d}": (c, up, turn) for c, up, turn in moves}
    return _join(views, "rotation", named)


def _gaps(views: pd.DataFrame, gaps: list[int]) -> Pairs:
    """The same gap seen from another camera height is another transformation."""
    camera = column(views, "camera").fillna(-1)
    moves = {
        f"camera {c}, gap {gap}" if c >= 0 else f"gap {gap}": (c, 0, gap)
        for c in sorted(camera.unique())
        for gap in gaps
    }
    return _join(views.assign(camera=camera, frame=column(views, "step").fillna(views["frame"])), "frame", moves)


def _neighbours(views: pd.DataFrame, degrees: float) -> Pairs:
    # Unit vectors are at most 2 apart, so a fourth coordinate in steps of 4 keeps sequences apart.
    tree = KDTree(np.column_stack([directions(views), 4.0 * views["sequence"].to_numpy()]))
    chord = 2 * np.sin(np.radians(degrees) / 2) + 1e-9
    if (count := (tree.count_neighbors(tree, chord) - len(views)) // 2) > MAX_PAIRS:
        raise InputError(
            f"--scheme neighbours would make {count:,} pairs, and the limit is {MAX_PAIRS:,}. "
            "Lower it with --set neighbour_degrees=..., or use a gaps scheme."
        )
    first, second = tree.query_pairs(chord, output_type="ndarray").T
    azimuth, elevation, roll = view_angles(views).T
    rise = elevation[second] - elevation[first]
    backwards = np.where(rise == 0, (azimuth[second] - azimuth[first]) % 360 > 180, rise < 0)
    left, right = np.where(backwards, second, first), np.where(backwards, first, second)
    order = np.lexsort((right, left))
    left, right = left[order], right[order]
    turns = [(angle[right] - angle[left] + 180) % 360 - 180 for angle in (azimuth, roll)]
    steps = np.round(np.stack([elevation[right] - elevation[left], *turns], axis=1) / _LABEL_DEGREES).astype(int)
    steps[steps * _LABEL_DEGREES == -180] *= -1
    kinds, label = np.unique(steps, axis=0, return_inverse=True)
    labels = [
        f"elevation {up:+g}, azimuth {round_:+g}" + (f", roll {tilt:+g}" if tilt else "")
        for up, round_, tilt in kinds * _LABEL_DEGREES
    ]
    rows = views.index.to_numpy()
    return Pairs(rows[left], rows[right], label.reshape(-1), labels)
