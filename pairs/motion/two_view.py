"""Pose labels without a rig: each pair's rotation from matched features, as Zhao et al. propose."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pairs.errors import InputError, unknown
from pairs.io.files import check_output
from pairs.io.progress import warn
from pairs.io.tables import write_table
from pairs.motion.calibration import ASSUMED_FOV
from pairs.motion.epipolar import FEWEST_INLIERS, INLIER_PIXELS, Estimate, eight_point, recover, sampson
from pairs.motion.file import AXIS, FORMAT_VERSION, pair_names
from pairs.motion.footage import UNSURE_LENS, Footage, supporting_links
from pairs.motion.views import in_order, views_of
from pairs.schemes import Pairs

MAX_PAIRS = 1_000_000
SOLVERS = ("five-point", "eight-point")
_SAMPLES = 512


def estimate_rotation(left: np.ndarray, right: np.ndarray, pixel: float) -> Estimate:
    """The eight-point method, on matched rays, each (matches, 3) with z = 1, of which many may be wrong."""
    if len(left) < FEWEST_INLIERS:
        return Estimate(None, 0, "too few matches")
    return recover(_ransac(left, right, INLIER_PIXELS * pixel), left, right, pixel)


def _ransac(left: np.ndarray, right: np.ndarray, reach: float) -> np.ndarray:
    """The normalised eight-point algorithm on all samples at once, and then again on the best one's inliers."""

    def solve(rows: np.ndarray) -> np.ndarray:
        return eight_point(left[rows], right[rows])

    def costs(matrices: np.ndarray) -> np.ndarray:
        return np.fmin(sampson(matrices, left, right) ** 2, reach**2).sum(axis=-1)

    rng, pool, kept = np.random.default_rng(0), np.arange(len(left)), np.zeros((0, 3, 3))
    for samples, size in ((_SAMPLES, 8), (_SAMPLES // 8, 12), (_SAMPLES // 8, 24)):
        if len(pool) >= size:
            matrices = np.concatenate([kept, solve(pool[rng.random((samples, len(pool))).argsort()[:, :size]])])
            kept = matrices[[costs(matrices).argmin()]]
            pool = np.flatnonzero(np.abs(sampson(kept[0], left, right)) < 2 * reach)
    return kept[0]


def write_motion(
    manifest: pd.DataFrame, pairs: Pairs, fov: float | None, out: Path, solver: str = "five-point"
) -> dict[str, object]:
    """Estimate each pair's rotation, write one row a pair to the CSV file ``out``, and count the reliable ones.

    ``fov`` serves the images for which the manifest has neither ``fx`` nor ``fov``. Without it, the focal length comes
    from EXIF, or else is estimated for each sequence. The ``eight-point`` solver assumes one, and checks no loops.
    """
    check_output(out, ".csv", mark=",".join(["rotation_degrees", *AXIS, "matches"]).encode())
    if solver not in SOLVERS:
        raise unknown("--solver", solver, SOLVERS)
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"That is {len(pairs):,} pairs, and motion's limit is {MAX_PAIRS:,}. Choose another --scheme.")
    rows: list[dict[str, object]] = [{}] * len(pairs)
    lensless = False
    for places, ends, footage in _sequences(manifest, pairs, fov, with_loops=solver == "five-point"):
        lensless |= any(view and view.lens is None for view in footage.views)
        for place, (left, right) in zip(places, ends, strict=True):
            rows[place] = _row(footage, left, right, solver)
    if lensless and solver == "eight-point":
        warn(
            f"Assuming a field of view of {ASSUMED_FOV:g} degrees. If it is narrower the angles come out too small, "
            "and if wider too large. Pass --fov, or give fx or fov in a manifest."
        )
    table = pd.DataFrame(rows, columns=["rotation_degrees", *AXIS, "matches", "inliers", "reason", "fov"]).round(4)
    reliable = table["rotation_degrees"].notna()
    truths = reliable.map({True: "true", False: "false"})
    named = pair_names(manifest, pairs).join(table).assign(reliable=truths, format_version=FORMAT_VERSION)
    write_table(named, out, checked=True)
    if not reliable.any():
        warn("No pair is reliable. The method needs a textured object, 256 px or more, and steps of 5 to 30 degrees.")
    if (table["reason"] == UNSURE_LENS).mean() > 0.1:
        warn("The images do not tell their focal length. If you know it, pass --fov, or give fx or fov in a manifest.")
    unreliable = table["reason"][~reliable].value_counts().to_dict()
    return {"pairs": len(table), "reliable": int(reliable.sum()), "unreliable": unreliable, "file": str(out)}


def _sequences(
    manifest: pd.DataFrame, pairs: Pairs, fov: float | None, with_loops: bool
) -> Iterator[tuple[np.ndarray, list[list[int]], Footage]]:
    """For each sequence, the places of its pairs, their two views, and its footage."""
    sequence = pd.factorize(manifest["sequence"])[0]
    groups = [np.asarray(places) for places in pd.Series(pairs.left).groupby(sequence[pairs.left]).indices.values()]
    members = pd.Series(sequence).groupby(sequence).indices
    # Views that are in no pair still help to close loops.
    used = [
        in_order(manifest, np.union1d(members[sequence[pairs.left[places[0]]]], pairs.right[places]))
        for places in groups
    ]
    for places, rows, views in zip(groups, used, views_of(manifest, used, fov), strict=True):
        ends = np.column_stack(
            [pd.Index(rows).get_indexer(side[places]) for side in (pairs.left, pairs.right)]
        ).tolist()
        yield places, ends, Footage(views, supporting_links(ends, len(rows)) if with_loops else ends)


def _row(footage: Footage, left: int, right: int, solver: str) -> dict[str, object]:
    if not (footage.views[left] and footage.views[right]):
        return {"matches": 0, "inliers": 0, "reason": "an image cannot be read"}
    is_plain = solver == "eight-point"
    rays = footage.rays(left, right, calibrated=not is_plain)
    found = estimate_rotation(*rays) if is_plain else footage.checked(left, right)
    row = {"matches": len(rays[0]), "inliers": found.inliers, "reason": found.reason}
    if found.rotation is None:
        return row
    angle, lens = np.linalg.norm(found.rotation), footage.lens(left, calibrated=not is_plain)
    return row | dict(zip(AXIS, found.rotation / angle, strict=True), rotation_degrees=np.degrees(angle), fov=lens.fov)
