"""Save each object's level ring of views twice: as one MP4, and as a folder of the same frames in JPEG files.

python -m benchmarks.rings eth80 ring-videos ring-images
"""

import argparse
from pathlib import Path

import numpy as np

from pairs.images import decode
from pairs.readers import read_source
from tests.toys import film

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("source", "videos", "images"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    level = read_source(args.source).manifest.query("elevation == 0").sort_values("azimuth")
    for (category, name), views in level.groupby(["category", "object"], observed=True):
        frames = [decode(path) for path in views["path"]]
        (folder := args.images / category / name).mkdir(parents=True)
        for number, frame in enumerate(frames):
            frame.save(folder / f"{number:03}.jpg", quality=95)
        film(args.videos / category / f"{name}.mp4", [np.asarray(frame) for frame in frames])
