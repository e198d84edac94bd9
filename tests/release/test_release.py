"""Programs written against the release, and what they stored, still work. record.py made the files."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import discnn
from discnn.recipes import resolve
from discnn.run import Run
from eval.experiment import evaluate
from eval.study.plan import read_plan
from tests.release import surface
from tests.toys import TINY, make_toys

RELEASE = Path(__file__).parent / "7cf4271"
OFFERED = json.loads((RELEASE / "surface.json").read_text())
RUNS = ["discnn", "best", "split", "tied", "pretrained"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The release's runs and study, beside the images that they were trained on."""
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    for file in (*tmp_path.rglob("*.toml"), *tmp_path.rglob("*.csv")):
        file.write_text(file.read_text().replace("<root>", tmp_path.as_posix()))
    make_toys(tmp_path / "toys")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_same_embeddings(run, expected, tolerance):
    found = discnn.load(run, "cpu").embed(sorted(Path("toys").glob("*/*0/[03].png")))
    with np.load(RELEASE / expected / "expected.npz") as wanted:
        np.testing.assert_allclose(found.identity, wanted["identity"], atol=tolerance)
        np.testing.assert_allclose(found.pose, wanted["pose"], atol=tolerance)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_gives_the_same_embeddings_and_scores(stored, name):
    assert_same_embeddings(name, name, 1e-4)
    before = Run(stored / name).read_metrics()
    Run(stored / name).metrics.unlink()
    scored = {key: value for key, value in evaluate(name).items() if key in before}
    assert len(scored) > 8 and scored == pytest.approx({key: before[key] for key in scored}, rel=1e-3)


@pytest.mark.parametrize("name", RUNS)
def test_an_interrupted_run_resumes_to_the_releases_end(stored, command, name):
    keys = Run(stored / name).read_metrics().keys()
    for file in ("model.safetensors", "metrics.json"):
        (stored / name / file).unlink()
    code, _, said = command("train", "toys/views.csv", "--out", name, "--resume")
    assert code == 0 and "from step 4 to 8" in said
    assert_same_embeddings(name, name, 0.02)
    assert keys <= Run(stored / name).read_metrics().keys()


def test_a_seed_gives_the_releases_model(stored):
    """Adam magnifies each processor's rounding, so the release's own code trains beside ours."""
    archive = subprocess.run(["git", "-C", RELEASE.parents[2], "archive", RELEASE.name], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history")
    (stored / "source").mkdir()
    subprocess.run(["tar", "-xC", "source"], input=archive.stdout, check=True)
    script = f"""
import sys, torch
from pathlib import Path
sys.path.insert(0, "source")
torch.set_num_threads({torch.get_num_threads()})
from discnn.run import Run
from eval import experiment
assert Path(experiment.__file__).resolve().is_relative_to(Path("source").resolve())
for name in {RUNS[:-1]}:
    experiment.train("toys/views.csv", name + "-then", Run(Path(name)).read_settings())
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"DISCNN_CACHE": str(stored / "cache")})
    for name in RUNS[:-1]:
        now = discnn.train("toys/views.csv", f"{name}-now", Run(stored / name).config)
        torch.testing.assert_close(load_file(now.model), load_file(f"{name}-then/model.safetensors"), atol=0, rtol=0)


def test_an_interrupted_run_resumes_with_its_first_command(stored, command):
    """Its recipe has gained settings since."""
    small = [part for key, value in (TINY | {"steps": 8, "lr": 0.02}).items() for part in ("--set", f"{key}={value}")]
    assert command("train", "toys/views.csv", "--out", "discnn", "--recipe", "quick", "--resume", *small)[0] == 0
    assert_same_embeddings("discnn", "discnn", 0.02)


def test_a_stored_study_takes_one_more_seed(stored, command):
    # The release's digest covers absolute paths, so it is worked out here as it was there.
    table = pd.read_csv("discnn/split.csv").drop(columns="split")
    marker = stored / "study/study.toml"
    digest = hashlib.sha256(ascii(table.to_csv()).encode()).hexdigest()
    marker.write_text(marker.read_text().split("files")[0] + f'files = ["{digest}"]\n')
    before = pd.read_csv("study/results.csv")
    small = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]
    code, _, said = command("study", "methods", "toys/views.csv", "--out", "study", "--seeds", 2, *small)
    assert code == 0 and said.count("Training ") == 2
    pd.testing.assert_frame_equal(pd.read_csv("study/results.csv")[:2][before.columns], before)


def test_commands_keep_their_arguments_and_flags():
    now = surface.commands()
    for name, released in OFFERED["commands"].items():
        assert set(released["flags"]) <= set(now[name]["flags"]), name
        assert len(now[name]["arguments"]) >= len(released["arguments"]), name
        assert now[name]["required"] <= released["required"], name


@pytest.mark.parametrize("line", OFFERED["json"])
def test_json_keeps_its_keys(stored, line):
    surface.json_keys("retrieve discnn")  # fills the cache
    assert set(OFFERED["json"][line]) <= set(surface.json_keys(line))


def test_recipes_settings_and_studies_keep_their_names_and_values():
    for recipe, released in OFFERED["recipes"].items():
        now = resolve(recipe).flat()
        assert {name: now[name] for name in released} == released
        assert resolve(recipe, **released) == resolve(recipe)
    assert all(read_plan(name).cases() for name in OFFERED["studies"])


def test_the_releases_manual_runs(stored):
    shutil.copytree("toys", "photos")
    shutil.copytree("discnn", "runs/first")
    for name in ("photo.jpg", "a.jpg", "b.jpg"):
        shutil.copy("toys/red/red0/0.png", name)
    names = {}
    exec("\n".join(OFFERED["manual"]).replace("steps=400", "steps=4"), names)
    assert "category_accuracy" in names["run"].read_metrics()
    assert names["loss"].item() < np.log(3) and names["scores"].is_category.any()
