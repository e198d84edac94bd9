"""What earlier releases stored still opens. Never make a folder of tests/formats again: add the next beside it.

Their runs and studies were trained on the images of toys.zip, whose very bytes they have fingerprints of.
"""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import discnn
from discnn.gallery.storage import transaction
from discnn.run import Run
from eval.experiment import evaluate, train
from tests.discnn.gallery.shop import label, photograph, studio
from tests.toys import TINY, contents

FORMATS = Path(__file__).parent / "formats"
RUNS = [f"7cf4271/{name}" for name in ("discnn", "best", "split", "tied", "pretrained")] + ["5c26c82/run"]
SMALL = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Puts a release's files and their images into the working folder, as if the release had written them there."""

    def unpack(release):
        shutil.copytree(FORMATS / release, tmp_path, dirs_exist_ok=True)
        for file in (*tmp_path.rglob("*.toml"), *tmp_path.rglob("*.csv")):
            file.write_bytes(text := file.read_bytes().replace(b"<root>", tmp_path.as_posix().encode()))
            if (checksum := file.with_name(f".{file.name}.sha256")).exists():
                checksum.write_text(hashlib.sha256(text).hexdigest() + checksum.read_text()[64:])
        shutil.unpack_archive(FORMATS / "toys.zip", tmp_path)
        monkeypatch.chdir(tmp_path)
        return tmp_path

    return unpack


def assert_same_embeddings(run, expected, tolerance):
    found = discnn.load(run, "cpu").embed(sorted(Path("toys").glob("*/*0/[03].png")))
    with np.load(FORMATS / expected / "expected.npz") as wanted:
        np.testing.assert_allclose(found.identity, wanted["identity"], atol=tolerance)
        np.testing.assert_allclose(found.pose, wanted["pose"], atol=tolerance)


def test_the_first_run_opens_scores_and_resumes(tmp_path):
    shutil.unpack_archive(FORMATS / "toys.zip", tmp_path)
    toys, run = tmp_path / "toys", Run(shutil.copytree(FORMATS / "v1", tmp_path / "run"))
    stored = run.read_metrics()
    assert discnn.load(run.model).predict(toys / "red/red0/0.png")[0]["category"] == "red"
    run.metrics.unlink()
    scored = evaluate(run.folder)
    train(toys / "views.csv", run.folder, run.read_settings(), resume=True)
    for name in ("category_accuracy", "recall_at_1_far", "distance_ratio"):
        assert [scored[name], run.read_metrics()[name]] == pytest.approx([stored[name]] * 2, rel=1e-3)


@pytest.mark.parametrize("stored", RUNS)
def test_a_run_gives_the_same_embeddings_and_scores_and_resumes_to_the_same_end(unpack, command, stored):
    release, name = stored.split("/")
    run = Run(unpack(release) / name)
    assert_same_embeddings(name, stored, 1e-4)
    before = run.read_metrics()
    run.metrics.unlink()
    scored = {key: value for key, value in evaluate(name).items() if key in before}
    assert len(scored) > 8 and scored == pytest.approx({key: before[key] for key in scored}, rel=1e-3)

    run.model.unlink()
    # One resumes with its first command, whose recipe has gained settings since.
    first = ["--recipe", "quick", *SMALL, "--set", "steps=8", "--set", "lr=0.02"] if name == "discnn" else []
    code, _, said = command("train", "toys/views.csv", "--out", name, "--resume", *first)
    assert code == 0 and "from step 4 to 8" in said, said
    assert_same_embeddings(name, stored, 0.02)  # Adam magnifies each processor's rounding
    assert before.keys() <= run.read_metrics().keys()


def test_a_runs_settings_and_seed_give_its_model_again(unpack):
    discnn.train("toys/views.csv", "again", Run(unpack("5c26c82") / "run").config)
    assert_same_embeddings("again", "5c26c82/run", 2e-3)


@pytest.mark.parametrize("release", ["7cf4271", "5c26c82"])
def test_a_study_takes_one_more_seed(unpack, command, release):
    marker = unpack(release) / "study/study.toml"
    if release == "7cf4271":  # its digest covers absolute paths, so it is worked out here as it was there
        table = pd.read_csv("discnn/split.csv").drop(columns="split")
        digest = hashlib.sha256(ascii(table.to_csv()).encode()).hexdigest()
        marker.write_text(marker.read_text().split("files")[0] + f'files = ["{digest}"]\n')
    before = pd.read_csv("study/results.csv")
    code, _, said = command("study", "methods", "toys/views.csv", "--out", "study", "--seeds", 2, *SMALL)
    assert code == 0 and said.count("Training ") == 2
    pd.testing.assert_frame_equal(pd.read_csv("study/results.csv")[:2][before.columns], before)


def test_a_calibrated_gallery_with_orientations_opens_answers_and_grows(unpack):
    gallery = discnn.Gallery(unpack("5c26c82") / "gallery", create=False)
    assert gallery.objects() == {"p0": "cartons", "p1": None, "p2": None}
    assert gallery.summary()["calibration"] != "none"
    views = gallery.views()
    assert [(one.object, one.source, one.rotation) for one in views] == [
        ("p0", "studio/p0.png", None),
        ("p1", "studio/p1.png", None),
        ("p1", "studio/p1-dim.png", None),
        ("p2", "studio/p2.png", [0.5] * 4),
    ]
    for view, seed in zip(views, [0, 1, 1, 2], strict=True):
        assert np.abs(np.asarray(gallery.thumbnail(view.id), int) - studio(seed)).mean() < 12
    assert [one["object"] for one in gallery.identify([photograph(seed) for seed in range(3)])] == ["p0", "p1", "p2"]
    assert gallery.identify(studio(2))[0]["rotation"] == pytest.approx([0.5] * 4, abs=0.05)

    assert gallery.add(studio(0), "p0")["already_there"] == gallery.add(studio(3), "p3")["added"] == 1
    gallery.remove("p1")
    assert [one["object"] for one in gallery.identify([photograph(0), photograph(3)])] == ["p0", "p3"]


def test_a_gallery_of_format_2_is_read_unchanged_and_gets_its_pixels_when_they_are_added_again(unpack):
    """It has the views of the gallery above, a calibration's photographs, and p5 as it is made here."""
    p5 = np.full((300, 420, 4), [255, 255, 255, 0], np.uint8)
    p5[30:270, 50:290] = np.dstack([label(5).repeat(3, 0).repeat(3, 1), np.full((240, 240), 255)])
    gallery = discnn.Gallery(unpack("3827c48") / "gallery", create=False)
    before, view = contents(gallery.folder), gallery.views("p5")[0].id
    assert [one["object"] for one in gallery.identify([photograph(seed) for seed in range(3)])] == ["p0", "p1", "p2"]
    with transaction(gallery.folder) as store:
        small = store.picture(view)
        assert store.blob_checksums() == store.object_parts("mesh") == {} and len(store.photographs()) == 12
    rows, columns = np.nonzero(small.mask)
    assert small.pixels.shape == (183, 256, 3) and small.mask.shape == (183, 256)
    bounds = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert bounds == pytest.approx(np.array([50, 30, 290, 270]) * 256 / 420, abs=1)
    assert contents(gallery.folder) == before

    assert gallery.add(p5, "p5")["already_there"] == 1 and gallery.summary()["calibration"] == "current"
    with transaction(gallery.folder) as store:
        assert np.array_equal(store.picture(view).mask, p5[..., 3] > 0)
