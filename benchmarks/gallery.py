"""Peak memory of searching a large gallery, and how much faster the second search is than the first.

python benchmarks/gallery.py RUN [--images 100000]
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def write_gallery(folder: Path, count: int) -> None:
    """A thousand different small JPEGs, over and over. What they show does not matter here."""
    rng, contents = np.random.default_rng(0), []
    for _ in range(1000):
        buffer = io.BytesIO()
        Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((64, 64)).save(buffer, "jpeg")
        contents.append(buffer.getvalue())
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.jpg").write_bytes(contents[number % len(contents)])


def measure(command: list[str], cache: Path) -> tuple[float, float]:
    """Seconds and peak resident gigabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"DISCNN_CACHE": str(cache)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The search failed.")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--images", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        gallery, cache = Path(scratch, "gallery"), Path(scratch, "cache")
        write_gallery(gallery, options.images)
        command = [sys.executable, "-m", "cli", "retrieve", options.run, "--gallery", str(gallery), "--json"]
        first, second = measure(command, cache), measure(command, cache)
    for name, (seconds, gigabytes) in (("first search", first), ("second search", second)):
        print(f"{name:14} {seconds:6.1f} s  {gigabytes:.2f} GB")
    print(f"The second is {first[0] / second[0]:.1f} times as fast.")


if __name__ == "__main__":
    main()
