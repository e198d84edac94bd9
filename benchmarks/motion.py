"""How many pairs ``discnn motion`` calls reliable at gaps 1 and 2, and how far off those are. No lens is given.

python -m benchmarks.motion                       six kinds of rendered video
python -m benchmarks.motion SOURCE ...            sources with orientations and frames, such as fox or COIL-20
    --solver eight-point                          the solver that Zhao et al. suggest
    --reconstruct                                 the same pairs, from each frame's reconstructed orientation
    --frames 100                                  film each source forwards and backwards, to time a longer video
    --keep FOLDER                                 render the videos there once
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.videos import KINDS, rendered_video, there_and_back
from pairs.errors import InputError
from pairs.manifest import QUATERNION, has
from pairs.motion.file import read_motion
from pairs.motion.reconstruction import write_orientations
from pairs.motion.two_view import SOLVERS, write_motion
from pairs.readers import read_source
from pairs.rotations import PairRotations, degrees_between
from pairs.schemes import Pairs, make_pairs

SEED = 100


def measure(source: Path, out: Path, options: argparse.Namespace) -> dict[str, object]:
    known = read_source(source).manifest
    known = known[known["object"].isin(known["object"].unique()[: options.objects])].reset_index(drop=True)
    bare = known[["path", "object", "sequence", "frame"]]
    pairs, found, reasons = make_pairs(bare, "gaps:1,2"), None, {}
    truth = PairRotations(known, pairs)(pairs.left, pairs.right)
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        if options.reconstruct:
            write_orientations(bare, None, out)
            found = PairRotations(read_source(out).manifest, Pairs.none())(pairs.left, pairs.right)
        else:
            reasons = write_motion(bare, pairs, None, out, options.solver)["unreliable"]
            found = PairRotations(bare, read_motion(out, bare))(pairs.left, pairs.right)
    except InputError as error:
        print(error)
    wall, cpu, found = time.perf_counter() - wall, time.process_time() - cpu, truth * np.nan if found is None else found
    errors = pd.Series(degrees_between(found, truth))
    if not has(known, *QUATERNION) and not has(known, "elevation"):  # the axis is not known, but the angle is
        errors = pd.Series(np.abs(degrees_between(found, np.eye(3)) - degrees_between(truth, np.eye(3))))
    print(source.stem, reasons, flush=True)
    counts = {"source": source.stem, "frames": len(known), "pairs": len(pairs), "reliable": errors.count()}
    shown = {"median": errors.median(), "worst": errors.max(), "over 3": (errors > 3).sum()}
    return counts | shown | {"seconds": wall, "cpu seconds": cpu}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="*", type=Path)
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
        rows = [measure(source, Path(scratch, f"found-{place}.csv"), options) for place, source in enumerate(sources)]
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
