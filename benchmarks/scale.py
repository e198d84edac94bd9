"""Time and memory as the data grows, each at a tenth of its size and in full. Linux only.

python benchmarks/scale.py index 20m_instance_backgrounds.tsv   all of iLab-20M's names to their pairs
python benchmarks/scale.py store                                a run's own memory as its store grows
python benchmarks/scale.py evaluation                           retrieval scores of 220,000 embeddings
python benchmarks/scale.py gallery RUN                          a search among 100,000 images
"""

import io
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

DISCNN = [sys.executable, "-m", "cli"]
SCORING = """
import sys, numpy as np, pandas as pd
from discnn.metrics.retrieval import recall_metrics
row = np.arange(int(sys.argv[1]))
rng, objects = np.random.default_rng(0), row // 1640
embeddings = rng.standard_normal((len(row), 512), np.float32)
embeddings += 0.5 * rng.standard_normal((objects[-1] + 1, 512), np.float32)[objects]
table = pd.DataFrame({"object": objects.astype(str), "sequence": (row // 88).astype(str), "azimuth": row % 8 * 45.0})
print(len(row), "embeddings, mean average precision", recall_metrics(embeddings, table)["retrieval_map"].value)
"""


def index(folder: Path, share: float, groups_file: str) -> list[str]:
    rows = [line.split("\t") for line in Path(groups_file).read_text().splitlines()[1:]]
    groups = [(name, number, int(one)) for name, number, backgrounds in rows for one in backgrounds.split(",")]
    groups = groups[:: round(1 / share)]
    ends = ["-c{:02}-r{:02}-l{}-f{}.png\n".format(*one) for one in product(range(11), range(8), range(5), range(3))]
    with (folder / "names.txt").open("w") as file:
        for name, number, background in groups:
            start = f"{name}/{name}-{number[1:]}/background-{background:04}/{name}-{number}-b{background:04}"
            file.write(start + start.join(ends))
    print(f"{len(groups) * len(ends):,} names", flush=True)
    return [*DISCNN, "pairs", str(folder / "names.txt"), "--scheme", "ilab-56", "--recipe", "discnn-ilab"]


def store(folder: Path, share: float) -> list[str]:
    write_images(folder / "images", round(20_000 * share), lambda n: f"c{n // 20 % 4}/o{n // 20}/{n}.jpg")
    flags = ["--size", "227", "--steps", "60", "--set", "width=0.125", "--set", "val_share=0", "--set", "test_share=0"]
    print(f"A store of {20_000 * share * 3 * 227**2 / 1e9:.2f} GB", flush=True)
    return [*DISCNN, "train", str(folder / "images"), "--out", str(folder / "run"), *flags]


def evaluation(_: Path, share: float) -> list[str]:
    return [sys.executable, "-c", SCORING, str(round(220_000 * share))]


def gallery(folder: Path, share: float, run: str) -> list[str]:
    write_images(folder / "images", round(100_000 * share), "{}.jpg".format)
    return [*DISCNN, "retrieve", run, "--gallery", str(folder / "images"), "--out", str(folder / "found.html")]


def write_images(folder: Path, count: int, name: Callable[[int], str]) -> None:
    """Small JPEGs of noise. What they show does not matter here."""
    rng = np.random.default_rng(0)
    for number in range(count):
        buffer, path = io.BytesIO(), folder / name(number)
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(buffer, "jpeg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(buffer.getvalue())


def measure(command: list[str], cache: Path) -> np.ndarray:
    """Seconds, peak resident gigabytes, and the peak of those that no file backs."""
    started, peaks = time.perf_counter(), np.zeros(2)
    process = subprocess.Popen(command, env=os.environ | {"DISCNN_CACHE": str(cache)})
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        with suppress(ValueError):  # it has just ended
            peaks = np.maximum(peaks, [1024e-9 * int(kb) for kb in re.findall(r"(?:VmHWM|RssAnon):\s+(\d+)", status)])
        time.sleep(0.05)
    if process.returncode:
        sys.exit("The command failed.")
    return np.array([time.perf_counter() - started, *peaks])


def main() -> None:
    jobs = {job.__name__: job for job in (index, store, evaluation, gallery)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    results = {}
    for name, share in (("a tenth", 0.1), ("in full", 1)):
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = measure(jobs[sys.argv[1]](Path(scratch), share, *sys.argv[2:]), Path(scratch, "cache"))
    print(f"{'':8} {'seconds':>9} {'peak GB':>9} {'own GB':>9}")
    for name, figures in (results | {"ratio": results["in full"] / results["a tenth"]}).items():
        print(f"{name:8}", *(f"{figure:9.2f}" for figure in figures))


if __name__ == "__main__":
    main()
