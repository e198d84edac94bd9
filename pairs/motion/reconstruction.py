"""An orientation for every frame of a walk round an object, by COLMAP's structure from motion."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from pairs.errors import InputError, some
from pairs.io.files import check_output
from pairs.io.progress import warn
from pairs.io.tables import write_table
from pairs.manifest import column
from pairs.motion.footage import Footage, Link, sequential_links
from pairs.motion.mapping import Scene
from pairs.motion.views import KeypointView, fov_of, in_order, views_of
from pairs.rotations import with_orientations

MAX_VIEWS = 500
_MARK = "reconstructed"
_LEAST_REVISIT_GAP = 9
_REVISITS, _STRONGEST_POINTS = 2, 200


def write_orientations(manifest: pd.DataFrame, fov: float | None, out: Path) -> dict[str, object]:
    """Reconstruct each object from all its views, and write the manifest to ``out`` with ``qw, qx, qy, qz``.

    In an object's frame z is up, as far as the camera was held level, and x points to its first view. A view that
    does not join the others keeps its row, with no orientation. ``fov`` is as in ``write_motion``.
    """
    check_output(out, ".csv", mark=f",{_MARK}".encode())
    owners = column(manifest, "object").fillna(manifest["sequence"])
    groups = {name: in_order(manifest, rows) for name, rows in owners.groupby(owners).indices.items()}
    if large := [name for name, rows in groups.items() if len(rows) > MAX_VIEWS]:
        raise InputError(f"--reconstruct takes up to {MAX_VIEWS} views of an object, and {some(large)} has more.")
    rotations, fovs = np.full((len(manifest), 3, 3), np.nan), np.full(len(manifest), np.nan)
    stated = fovs.copy()
    for rows, views in zip(groups.values(), map(list, views_of(manifest, list(groups.values()), fov)), strict=True):
        rotations[rows], fovs[rows] = reconstruct(views)
        stated[rows] = [(view and view.focal) or np.nan for view in views]
    placed = ~np.isnan(fovs)
    if not placed.any():
        raise InputError(
            "No object could be reconstructed. It takes a textured object, three views or more at steps of under 30 "
            "degrees, and a camera that moves round it."
        )
    if not placed.all():
        counts = (f"{count} of {name}" for name, count in owners[~placed].value_counts().items())
        warn(f"These views do not join the rest of their object's, and have no orientation: {some(counts, 10)}.")
    # Angles that the source gave are in another frame.
    table = manifest.rename(
        columns={name: f"{name} (unmapped)" for name in ("azimuth", "elevation", "roll", "symmetry")}
    )
    table = with_orientations(table, rotations).assign(fov=np.where(placed, fovs.round(2), column(manifest, "fov")))
    # Readers prefer fx and fy to fov, so they must not keep a focal length that the images contradicted.
    correction = np.nan_to_num(1 / np.tan(np.radians(fovs) / 2) / stated, nan=1)
    table = table.assign(**{name: (table[name] * correction).round(4) for name in ("fx", "fy") if name in table})
    write_table(table.assign(**{_MARK: np.where(placed, "true", "false")}), out)
    return {"images": len(table), "oriented": int(placed.sum()), "objects": len(groups), "file": str(out)}


def reconstruct(views: list[KeypointView | None]) -> tuple[np.ndarray, np.ndarray]:
    """Each view's (3, 3) orientation and its field of view in degrees, NaN unless the largest model determines them."""
    footage = Footage(views, sequential_links(len(views)) | _revisits(views))
    rotations, fovs = np.full((len(views), 3, 3), np.nan), np.full(len(views), np.nan)
    for model in Scene(footage, list(footage.matches)).models[:1]:
        others = {view: set(model.images) - {view} for view in sorted(model.images)}
        if placed := [view for view in others if not all(model.fault(view, other) for other in others[view])]:
            found = np.array([model.orientation(view) for view in placed])
            rotations[placed] = found @ _upright_frame(found)
            fovs[placed] = [fov_of(model.focal(view)) for view in placed]
    return rotations, fovs


def _revisits(views: list[KeypointView | None]) -> set[Link]:
    """Loop closure: links from each view to the most similar ones that are far from it in time."""
    strongest = {place: view.features.descriptors[:_STRONGEST_POINTS] for place, view in enumerate(views) if view}
    likeness = np.zeros((len(views), len(views)))
    for first, last in combinations(strongest, 2):
        if last - first >= _LEAST_REVISIT_GAP and min(len(strongest[first]), len(strongest[last])):
            nearest = (strongest[first] @ strongest[last].T).max(axis=1)
            likeness[first, last] = likeness[last, first] = (nearest**16).sum()
    best = np.argsort(-likeness, axis=1)[:, :_REVISITS]
    return {(view, int(other)) for view, others in enumerate(best) for other in others if likeness[view, other]}


def _upright_frame(rotations: np.ndarray) -> np.ndarray:
    """The object's axes as columns. z is perpendicular to the cameras' x axes, and otherwise their mean up."""
    rights, up = rotations[:, 0], -rotations[:, 1].mean(axis=0)
    z = np.linalg.solve(rights.T @ rights / len(rights) + 1e-3 * np.eye(3), up)
    z /= np.linalg.norm(z)
    y = np.cross(z, -rotations[0, 2])
    y /= np.linalg.norm(y)
    return np.column_stack([np.cross(y, z), y, z])
