"""From a walk round an object to a gallery that tells orientation. Every third frame is held out, and is the test.

python -m benchmarks.fox SOURCE          a source whose frames have orientations, such as Instant NGP's fox
    --keep FOLDER                        keep the reconstruction and the galleries there

One gallery takes the source's own cameras. The other takes those of ``motion --reconstruct``, which sees neither
these cameras nor the held-out frames.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from discnn import Gallery
from discnn.gallery.storage import transaction
from discnn.metrics.search import nearest_by_cosine
from pairs.manifest import QUATERNION, quaternion_matrices
from pairs.motion.reconstruction import write_orientations
from pairs.readers import read_source
from pairs.rotations import degrees_between, nearest_rotations, orientations


def matrices(quaternions: list[object]) -> np.ndarray:
    return quaternion_matrices(pd.DataFrame(quaternions, columns=list(QUATERNION)))


def answers(gallery: Gallery, paths: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The gallery's rotations, and those of the views with the nearest embeddings."""
    views = [view for view in gallery.views() if view.rotation and view.row is not None]
    with transaction(gallery.folder) as store:
        known = store.embeddings()[[view.row for view in views]].astype(np.float32)
    nearest = [views[place].rotation for place in nearest_by_cosine(gallery.embed(paths), known)]
    return matrices([answer["rotation"] for answer in gallery.identify(paths)]), matrices(nearest)


def summary(name: str, errors: np.ndarray) -> dict[str, object]:
    low, high = bootstrap([errors], np.median, method="percentile", random_state=0).confidence_interval
    spread = {"median": np.median(errors), "low": low, "high": high, "worst": errors.max()}
    return {"": name, "frames": len(errors), **spread, "within 10": (errors < 10).sum()}


def measure(source: Path, folder: Path) -> list[dict[str, object]]:
    known = read_source(source).manifest
    is_held = np.arange(len(known)) % 3 == 1
    shown, held = known[~is_held].reset_index(drop=True), known[is_held]
    own, truth = orientations(shown), orientations(held)
    if not (file := folder / "reconstructed.csv").exists():
        write_orientations(shown[["path", "object", "sequence", "frame"]], None, file)
    found = orientations(reconstructed := read_source(file).manifest)
    placed = ~np.isnan(found[:, 0, 0])
    # A reconstruction has an object frame of its own. One rotation, fitted on the gallery's frames, joins the two.
    join = nearest_rotations((found[placed].swapaxes(1, 2) @ own[placed]).sum(axis=0, keepdims=True))[0]
    rows = [
        summary("reconstructed frames", degrees_between(found[placed] @ join, own[placed])),
        summary("the truly nearest view", degrees_between(truth[:, None], own).min(axis=1)),
    ]
    for name, views, turn in (("given", shown, np.eye(3)), ("reconstructed", reconstructed[placed], join)):
        (gallery := Gallery(folder / name)).add(views)
        for method, guesses in zip(("identify", "nearest code"), answers(gallery, held["path"].tolist()), strict=True):
            rows.append(summary(f"{name} cameras, {method}", degrees_between(guesses @ turn, truth)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(pd.DataFrame(measure(options.source, options.keep or Path(scratch))).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
