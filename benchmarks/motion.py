"""How many of its default pairs ``discnn motion`` calls reliable, and how far off those are.

python -m benchmarks.motion                       six kinds of rendered video
python -m benchmarks.motion SOURCE ...            sources with orientations, or frames beside CO3D's gt_cameras.npz
    --beside FOLDER                               also run another checkout of discnn, such as the last release
    --as-is                                       give it the source itself, not frames without intrinsics and masks
    --solver eight-point                          the solver that Zhao et al. suggest
    --reconstruct                                 the same pairs, from each frame's reconstructed orientation
    --frames 100                                  film each source forwards and backwards, to time a longer video
    --keep FOLDER                                 render the videos there once
"""

import argparse
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.videos import KINDS, rendered_video, there_and_back
from pairs.io.tables import write_table
from pairs.manifest import QUATERNION, has
from pairs.motion.file import read_motion
from pairs.motion.two_view import SOLVERS
from pairs.motion.views import as_footage
from pairs.readers import read_source
from pairs.readers.folders import FRAME_SCHEME
from pairs.rotations import PairRotations, degrees_between, with_orientations
from pairs.schemes import Pairs, make_pairs

SEED = 200
HERE = Path(__file__).parents[1]


def read_truth(source: Path) -> pd.DataFrame:
    manifest = as_footage(read_source(source)).manifest
    if not (file := source / "gt_cameras.npz").exists():
        return manifest
    # PyTorch3D multiplies row vectors, and its cameras have x left and y up.
    rotations = np.diag([-1, -1, 1]) @ np.load(file)["gtR"].swapaxes(1, 2)
    return with_orientations(manifest, rotations[manifest["frame"].to_numpy(int)])


def measure(checkout: Path, source: Path, out: Path, options: argparse.Namespace) -> dict[str, object]:
    known = read_truth(source)
    known = known[known["object"].isin(known["object"].unique()[: options.objects])].reset_index(drop=True)
    bare = known[["path", "object", "sequence", "frame"]]
    write_table(bare, frames := out.with_suffix(".frames.csv"))
    flags = ["--reconstruct"] if options.reconstruct else ["--solver", options.solver]
    given, start = source.absolute() if options.as_is else frames, time.perf_counter()
    subprocess.run([sys.executable, "-m", "cli", "motion", given, "--out", out, *flags], cwd=checkout, check=True)
    counts = {"source": source.stem, "checkout": checkout.name, "frames": len(known)}
    counts["seconds"] = time.perf_counter() - start
    if options.reconstruct:
        pairs = make_pairs(bare, FRAME_SCHEME)
        found = PairRotations(read_source(out).manifest, Pairs.none())(pairs.left, pairs.right)
    elif not (reliable := pd.read_csv(out)["reliable"]).any():
        return counts | {"pairs": len(reliable), "reliable": 0}
    else:
        pairs = read_motion(out, bare)
        found = PairRotations(bare, pairs)(pairs.left, pairs.right)
    truth = PairRotations(known, Pairs.none())(pairs.left, pairs.right)
    errors = pd.Series(degrees_between(found, truth))
    if not has(known, *QUATERNION) and not has(known, "elevation"):  # the axis is not known, but the angle is
        errors = pd.Series(np.abs(degrees_between(found, np.eye(3)) - degrees_between(truth, np.eye(3))))
    shown = {"median": errors.median(), "worst": errors.max(), "over 3": (errors > 3).sum()}
    return counts | {"pairs": len(pairs), "reliable": errors.count()} | shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="*", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--as-is", action="store_true")
    parser.add_argument("--solver", choices=SOLVERS, default=SOLVERS[0])
    parser.add_argument("--reconstruct", action="store_true")
    parser.add_argument("--objects", type=int, default=5, help="how many of a source's objects to use")
    parser.add_argument("--frames", type=int)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        sources = options.sources or [rendered_video(folder, kind, SEED + place) for place, kind in enumerate(KINDS)]
        sources = [there_and_back(one, folder, options.frames) if options.frames else one for one in sources]
        runs = product(sources, [HERE, *filter(None, [options.beside])])
        rows = [measure(code, one, Path(scratch, f"{place}.csv"), options) for place, (one, code) in enumerate(runs)]
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
