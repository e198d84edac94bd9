"""Pose labels without a rig: each pair's rotation from matched features, as Zhao et al. propose."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from pairs.errors import InputError, unknown
from pairs.io.files import check_output
from pairs.io.progress import warn
from pairs.io.tables import write_table
from pairs.motion.eight_point import eight_point
from pairs.motion.features import FEWEST_INLIERS
from pairs.motion.file import AXIS, FORMAT_VERSION, pair_names
from pairs.motion.footage import Footage, Link, sequential_links
from pairs.motion.mapping import Scene
from pairs.motion.model import RIVAL_DEGREES, UNKNOWN_FOCAL_LENGTH
from pairs.motion.views import KeypointView, fov_of, in_order, views_of
from pairs.rotations import degrees_between
from pairs.schemes import Pairs

MAX_PAIRS = 1_000_000
SOLVERS = ("five-point", "eight-point")
# A long video is reconstructed in overlapping windows of views, so that its cost grows only with its length.
_WINDOW, _OVERLAP = 100, 16


def write_motion(
    manifest: pd.DataFrame, pairs: Pairs, fov: float | None, out: Path, solver: str = "five-point"
) -> dict[str, object]:
    """Estimate each pair's rotation, write one row a pair to the CSV file ``out``, and count the reliable ones.

    ``fov`` serves the images for which the manifest has neither ``fx`` nor ``fov``. Without it, the focal length comes
    from EXIF, or else is estimated for each sequence.
    """
    check_output(out, ".csv", mark=",".join(["rotation_degrees", *AXIS, "matches"]).encode())
    if solver not in SOLVERS:
        raise unknown("--solver", solver, SOLVERS)
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"That is {len(pairs):,} pairs, and motion's limit is {MAX_PAIRS:,}. Choose another --scheme.")
    rows: list[dict[str, object]] = [{}] * len(pairs)
    for places, ends, views, count in _sequences(manifest, pairs, fov):
        for place, row in zip(places, estimate_pairs(views, count, ends, solver), strict=True):
            rows[place] = row
    table = pd.DataFrame(rows, columns=["rotation_degrees", *AXIS, "matches", "inliers", "reason", "fov"]).round(4)
    reliable = table["rotation_degrees"].notna()
    truths = reliable.map({True: "true", False: "false"})
    named = pair_names(manifest, pairs).join(table).assign(reliable=truths, format_version=FORMAT_VERSION)
    write_table(named, out, checked=True)
    if not reliable.any():
        warn("No pair is reliable. The method needs a textured object, 256 px or more, and steps of 5 to 30 degrees.")
    if (table["reason"] == UNKNOWN_FOCAL_LENGTH).mean() > 0.1:
        warn("The images do not tell their focal length. If you know it, pass --fov, or give fx or fov in a manifest.")
    unreliable = table["reason"][~reliable].value_counts().to_dict()
    return {"pairs": len(table), "reliable": int(reliable.sum()), "unreliable": unreliable, "file": str(out)}


def estimate_pairs(
    views: Iterable[KeypointView | None], count: int, pairs: Sequence[Sequence[int]], solver: str = "five-point"
) -> list[dict[str, object]]:
    """The motion file's row for each pair of places among one sequence's ``count`` views."""
    footage, windows = Footage(views, [*pairs, *sequential_links(count)]), defaultdict(list)
    for place, pair in enumerate(pairs):
        windows[min(pair) // _WINDOW].append(place)
    rows: dict[int, dict[str, object]] = {}
    for window, places in windows.items():
        inside = {*range(window * _WINDOW - _OVERLAP, (window + 1) * _WINDOW + _OVERLAP)}
        inside.update(*(pairs[place] for place in places))
        scene = Scene(footage, [link for link in footage.matches if inside.issuperset(link)])
        rows |= {place: _row(scene, pairs[place], solver) for place in places}
    return [rows[place] for place in range(len(pairs))]


def _sequences(
    manifest: pd.DataFrame, pairs: Pairs, fov: float | None
) -> Iterator[tuple[np.ndarray, list[list[int]], Iterator[KeypointView | None], int]]:
    """For each sequence, the places of its pairs, their two views, and all its views with their number."""
    sequence = pd.factorize(manifest["sequence"])[0]
    groups = [np.asarray(places) for places in pd.Series(pairs.left).groupby(sequence[pairs.left]).indices.values()]
    members = pd.Series(sequence).groupby(sequence).indices
    # Views that are in no pair still help the reconstruction.
    used = [
        in_order(manifest, np.union1d(members[sequence[pairs.left[places[0]]]], pairs.right[places]))
        for places in groups
    ]
    for places, rows, views in zip(groups, used, views_of(manifest, used, fov), strict=True):
        ends = np.column_stack(
            [pd.Index(rows).get_indexer(side[places]) for side in (pairs.left, pairs.right)]
        ).tolist()
        yield places, ends, views, len(rows)


def _row(scene: Scene, pair: Sequence[int], solver: str) -> dict[str, object]:
    left, right = pair
    if (link := (min(left, right), max(left, right))) not in scene.verified:
        return {"matches": 0, "inliers": 0, "reason": "an image cannot be read"}
    inliers, found = scene.verified[link].inliers, _estimate(scene, link, solver)
    row = {"matches": len(inliers), "inliers": int(inliers.sum())}
    if isinstance(found, str):
        return row | {"reason": found}
    vector = Rotation.from_matrix(found[0] if left < right else found[0].T).as_rotvec(degrees=True)
    axis = vector / angle if (angle := np.linalg.norm(vector)) else np.eye(3)[2]
    return row | dict(zip(AXIS, axis, strict=True), rotation_degrees=angle, reason="", fov=fov_of(found[1]))


def _estimate(scene: Scene, link: Link, solver: str) -> tuple[np.ndarray, float] | str:
    """A link's rotation and the focal length of its first view, or the reason why it has none."""
    (inliers, planar, pan), models = scene.verified[link], scene.models_of(link)
    sure = next((model for model in models if not model.fault(*link)), None)
    if sure and solver == "five-point":
        return sure.rotation(*link), sure.focal(link[0])
    if pan and solver == "five-point":
        return Rotation.from_rotvec(pan.rotation).as_matrix(), pan.zoom * scene.footage.views[link[0]].guess
    if inliers.sum() < 2 * FEWEST_INLIERS:
        return "too few matches" if len(inliers) < FEWEST_INLIERS else "too few matches agree"
    if sure:
        rotation = eight_point(*scene.footage.rays(link, [sure.focal(end) for end in link]))
        agrees = degrees_between(rotation, sure.rotation(*link)) < RIVAL_DEGREES
        return (rotation, sure.focal(link[0])) if agrees else "it disagrees with the pairs around it"
    if models:
        return models[0].fault(*link)
    if not scene.focals.keys() >= set(link):
        return UNKNOWN_FOCAL_LENGTH
    if planar:
        return "the matches lie on a plane, or the view hardly changes"
    return "the matches leave the angle open"
