"""Pose classes, from whatever a manifest knows about the view."""

import re

import numpy as np
import pandas as pd

from pairs.errors import InputError, unknown
from pairs.manifest import column, has

_MOST_CLASSES_UNASKED = 12
# With a gap this wide the views cover an arc, and only the arc is divided.
_GAP_DEGREES = 90


def with_poses(manifest: pd.DataFrame, bins: int | None = None) -> pd.DataFrame:
    """The manifest with a ``pose`` column: its own, or else binned azimuths, or else iLab's rotations.

    Unless ``bins`` says otherwise, a few distinct azimuths are a class each, and many are put into as many
    bins as there are categories, which gives the square grid of Madan et al.
    """
    if has(manifest, "azimuth") and (bins or not has(manifest, "pose")):
        azimuth = manifest["azimuth"] % 360
        if bins is None and azimuth.nunique() <= _MOST_CLASSES_UNASKED:
            return manifest.assign(pose=azimuth.map("{:g}°".format, na_action="ignore").astype(object))
        count = bins or int(np.clip(column(manifest, "category").nunique(), 2, _MOST_CLASSES_UNASKED))
        return manifest.assign(pose=_binned(azimuth, count))
    if bins:
        raise InputError("pose_bins needs an azimuth for each image, which this source does not give. Leave it out.")
    if has(manifest, "pose"):
        return manifest
    if has(manifest, "rotation"):
        return manifest.assign(pose=manifest["rotation"].astype(object).map("r{}".format, na_action="ignore"))
    raise InputError("This needs each image's pose. Give a manifest with a 'pose' column or an 'azimuth' column.")


def with_factor(manifest: pd.DataFrame, factor: str) -> pd.DataFrame:
    """The manifest with any of its columns, such as ``light`` or ``site``, in the place of its pose classes."""
    wanted = factor.strip().casefold()
    found = next((name for name in (wanted, f"{wanted} (unmapped)") if has(manifest, name)), None)
    if found is None:
        raise unknown("column for factor", factor, (name.removesuffix(" (unmapped)") for name in manifest))
    return manifest.assign(pose=manifest[found].astype(object).map(str, na_action="ignore"))


def with_poses_of(manifest: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """The manifest with the pose ``classes`` that ``with_poses`` gave other data, as far as they fit."""
    spans = [re.fullmatch(r"([\d.]+)(?:-([\d.]+))?°", name) for name in classes]
    if not (has(manifest, "azimuth") and all(spans)):
        return with_poses(manifest) if has(manifest, "rotation") and not has(manifest, "azimuth") else manifest
    pose = pd.Series(None, manifest.index, dtype=object)
    for margin in (-1e-3, 0.05):  # first half-open bins, then a margin for an arc's end and for rounded names
        for span in filter(None, spans):
            start, end = float(span[1]), float(span[2] or span[1])
            past = (manifest["azimuth"] - start + abs(margin)) % 360 - abs(margin)
            pose[pose.isna() & (past <= (end - start) % 360 + margin)] = span[0]
    return manifest.assign(pose=pose)


def _binned(azimuth: pd.Series, count: int) -> pd.Series:
    angles = np.sort(azimuth.dropna().unique())
    gaps = np.diff(angles, append=angles[0] + 360)
    start, span = 0.0, 360.0
    if gaps.max() > _GAP_DEGREES and len(angles) > 1:
        start, span = angles[(gaps.argmax() + 1) % len(angles)], 360 - gaps.max()
    edges = [round(float(edge), 1) for edge in start + span * np.arange(count + 1) / count]
    labels = {place: f"{edges[place] % 360:g}-{edges[place + 1] % 360 or 360:g}°" for place in range(count)}
    return np.minimum(((azimuth - start) % 360 + 1e-9) // (span / count), count - 1).map(labels).astype(object)
