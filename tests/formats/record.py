"""Has a release store a run, a study and a gallery, for tests/test_formats.py. Never record a release twice.

PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/formats/record.py tests/formats/COMMIT
"""

import os
import shutil
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch

import cli
import discnn
from eval.experiment import train
from tests.discnn.gallery.shop import new_gallery, photograph_folder, studio
from tests.toys import TINY, save, tiny

TOYS = Path(__file__).absolute().with_name("toys.zip")
ROOT = "<root>"  # stands for the folder that held the images


def store_run():
    """The finished run, with the checkpoint that a Ctrl+C left halfway. Unlike Adam, SGD magnifies no rounding."""
    settings, seed, calls = tiny(steps=8, lr=0.02, optimizer="sgd", log_every=1), torch.manual_seed, []

    def interrupting(number):  # every step seeds itself
        calls.append(number)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return seed(number)

    with mock.patch("torch.manual_seed", interrupting), suppress(KeyboardInterrupt):
        train("toys/views.csv", "run", settings)
    halfway = Path("run/checkpoint.pt").read_bytes()
    train("toys/views.csv", "run", settings, resume=True).checkpoint.write_bytes(halfway)
    np.savez("run/expected.npz", **vars(discnn.load("run").embed(sorted(Path("toys").glob("*/*0/[03].png")))))


def store_study():
    small = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]
    cli.app(["study", "methods", "toys/views.csv", "--out", "study", "--seeds", "1", *small], standalone_mode=False)


def store_gallery():
    """p0 has a category, p1 two views and p2 an orientation. Removed objects have left unused embeddings."""
    views = {"p0": studio(0), "p1": studio(1), "p1-dim": studio(1) // 8 * 8, "p2": studio(2)}
    rows = [{"path": save(Path(f"studio/{name}.png"), pixels), "object": name[:2]} for name, pixels in views.items()]
    rows[0]["category"] = "cartons"
    rows[3] |= dict.fromkeys(["qw", "qx", "qy", "qz"], 0.5)
    gallery = new_gallery(Path("gallery"))
    gallery.add(pd.DataFrame(rows))
    gallery.calibrate(photograph_folder(Path("photos"), range(5), range(1, 13)), 0.9)
    with closing(sqlite3.connect("gallery/gallery.sqlite")) as database:
        database.execute("vacuum")


def main(out, scratch):
    os.chdir(scratch)
    os.environ["DISCNN_CACHE"] = str(scratch / "cache")
    shutil.unpack_archive(TOYS)
    store_run()
    store_study()
    store_gallery()
    for name in ("run", "study", "gallery"):
        unneeded = ["*.html", "events.*", "0*", "*.pbtxt", ".lock", "neurons.npz"] + ["*.pt"] * (name == "study")
        shutil.copytree(name, out / name, ignore=shutil.ignore_patterns(*unneeded))
    for file in (*out.rglob("*.toml"), *out.rglob("*.csv")):
        file.write_text(file.read_text().replace(str(scratch), ROOT))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).absolute(), Path(folder))
