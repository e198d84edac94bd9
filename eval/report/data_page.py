"""The page of ``inspect --out``: the problems, the category-pose grid, and sample pairs."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from discnn.config.settings import DataSettings, Settings
from discnn.data.dataset import source_pairs
from eval.report.page import thumbnails, write_page
from eval.report.synthetic_sheet import preview
from pairs.audit import audit
from pairs.errors import InputError
from pairs.io.files import check_output
from pairs.manifest import column, has, image_names, names
from pairs.poses import with_poses
from pairs.readers import read_source
from pairs.schemes import Pairs

_MOST_LINES, _MOST_POSES, _MOST_LABELS = 60, 16, 60
_PAIRS_A_LABEL = 3
_UNPOSED_COLUMNS = 10
_SECTORS = 12


def inspect(
    source: Path,
    settings: DataSettings,
    decode: bool = True,
    out: Path | None = None,
    synthetic: Settings | None = None,
) -> Mapping[str, object]:
    """Audit a source, and with ``out`` draw it. With ``synthetic``, the page shows synthetic views too."""
    if out is not None:
        check_output(out, ".html", mark=b"<title>Data: ")
    found = read_source(source, settings.format, settings.reading)
    summary = audit(found, decode)
    if out is not None:
        manifest, pairs = found.manifest, source_pairs(found, settings, required=settings.scheme is not None)
        sheet = preview(found, synthetic) if synthetic and decode and not has(manifest, "draw") else None
        content = {"summary": summary, "scheme": settings.scheme or found.scheme, "pairs": pairs, "synthetic": sheet}
        write_page(out, "data.html", name=source.name, **content, **_grid(manifest), samples=_samples(manifest, pairs))
    return summary


def _grid(manifest: pd.DataFrame) -> dict[str, object]:
    """A line for each category, or else object. Its columns are poses, or else a spread of its images."""
    by = next((name for name in ("category", "object") if has(manifest, name)), None)
    line = column(manifest, by or "category").fillna("(none)")
    pose, posed = line.groupby(line).cumcount() * _UNPOSED_COLUMNS // line.groupby(line).transform("size"), False
    with suppress(InputError):
        bins = _SECTORS if by != "category" and has(manifest, "azimuth") else None
        pose, posed = with_poses(manifest, bins)["pose"], True
    pose = pose.fillna("(none)").astype(str)
    lines, poses = names(line), names(pose)
    cells = manifest.groupby([line.rename("line"), pose.rename("column")]).indices
    shown = [cell for cell in cells if cell[0] in lines[:_MOST_LINES] and cell[1] in poses[:_MOST_POSES]]
    rng = np.random.default_rng(0)
    pictures = dict(zip(shown, thumbnails(manifest.iloc[[rng.choice(cells[cell]) for cell in shown]]), strict=True))
    return {
        "by": by,
        "poses": poses[:_MOST_POSES] if posed else None,
        "lines": {
            name: [(pictures.get((name, one)), len(cells.get((name, one), ()))) for one in poses[:_MOST_POSES]]
            for name in lines[:_MOST_LINES]
        },
        "is_cut": len(lines) > _MOST_LINES or len(poses) > _MOST_POSES,
    }


def _samples(manifest: pd.DataFrame, pairs: Pairs) -> list[tuple[str, int, list[tuple[str, str]]]]:
    """For each label: its name, its count, and the names and pictures of some pairs, left and right in turn."""
    rng, samples = np.random.default_rng(0), []
    for number, label in enumerate(pairs.labels[:_MOST_LABELS]):
        own = np.flatnonzero(pairs.label == number)
        chosen = rng.permutation(own)[:_PAIRS_A_LABEL]
        samples.append((label, len(own), np.column_stack([pairs.left[chosen], pairs.right[chosen]]).ravel()))
    if not samples:
        return []
    shown = manifest.iloc[np.concatenate([rows for *_, rows in samples])]
    tiles = zip(image_names(shown), thumbnails(shown), strict=True)
    return [(label, count, [next(tiles) for _ in rows]) for label, count, rows in samples]
