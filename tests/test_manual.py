"""What the user docs and the examples showed at the last release still works. tests/manual keeps them."""

import json
import re
import runpy
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from fastapi import FastAPI
from fastapi.testclient import TestClient

import cli
from discnn.config.overrides import parse_assignments
from discnn.recipes import resolve
from eval.study.plan import read_plan
from pairs.readers import FORMATS
from tests.discnn.gallery import shop
from tests.toys import TINY, make_toys, save

RELEASE = Path(__file__).parent / "manual/5c26c82"
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (RELEASE / "manual.md").read_text("utf-8"), re.S | re.M))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(section, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[section], re.S)


def commands(section):
    """Each command's words, and the keys that its JSON must have."""
    for line, comments in re.findall(r"^discnn (.*)\n((?:# gives .*\n)*)", "".join(blocks(section, "sh")), re.M):
        yield shlex.split(line), set(comments.replace("# gives", "").split())


def keys(value, prefix=""):
    """Every key in some JSON, as a path such as ``candidates/score``."""
    if isinstance(value, list):
        return {key for one in value for key in keys(one, prefix)}
    pairs = value.items() if isinstance(value, dict) else ()
    return {key for name, one in pairs for key in (prefix + name, *keys(one, f"{prefix}{name}/"))}


def run_commands(command, section):
    small = [part for name, value in TINY.items() for part in ("--set", f"{name}={value}")]
    for words, wanted in commands(section):
        code, printed, said = command(*words, *(small if words[0] in ("train", "finetune") else ()))
        assert code == 0, (words, said)
        assert not wanted or not wanted - keys(json.loads(printed)), words
        assert "--out" not in words or Path(words[words.index("--out") + 1]).exists(), words


def run_python(section, **names):
    exec("\n".join(blocks(section, "python")).replace("steps=400", "steps=4, size=16, width=0.25"), names)
    return names


def test_the_gallerys_commands_python_and_routes(command):
    for name in ("shop", "parts"):
        shop.new_gallery(Path(name))  # empty, with a tiny model in place of the download
    shop.studio_folder(Path("studio"), range(4))
    shop.photograph_folder(Path("photos"), range(5), range(50))
    shutil.copytree(shop.photograph_folder(Path("labelled"), range(5), [60]), "new-photos")
    save(Path("photo.jpg"), shop.photograph(2))
    turned = dict.fromkeys(["qw", "qx", "qy", "qz"], 0.5)
    pd.DataFrame([{"path": "studio/p2.png", "object": "p2", **turned}]).to_csv("renders.csv", index=False)

    run_commands(command, "Run: a gallery")
    names = run_python("Run: a gallery", image=shop.studio(9), app=FastAPI())
    assert names["answer"]["object"] == "p2" and names["gallery"].summary()["names"] == ["p0", "p1", "p2", "p3"]
    assert names["gallery"].thumbnail(names["gallery"].views("p2")[0].id).size == (104, 104)
    assert names["gallery"].near_duplicates() == []

    served = TestClient(names["app"], base_url="http://testserver/shop")
    [answer] = served.post("/identify?k=3&points=true", files={"image": Path("photo.jpg").read_bytes()}).json()
    assert answer["object"] == "p2" and len(answer["candidates"]) == 3 and answer["candidates"][0]["points"]
    assert served.get(f"/views/{answer['candidates'][0]['view']}").headers["content-type"] == "image/jpeg"
    assert served.get("/health").json() == {"status": "ok", "objects": 4, "views": 4}
    assert served.get("/objects").json() == json.loads(command("gallery", "list", "shop", "--json")[1])


@pytest.fixture
def photos(in_a_new_folder):
    table = pd.read_csv(make_toys(Path("photos")) / "views.csv")
    table.assign(frame=table["azimuth"] // 45).to_csv("photos/manifest.csv", index=False)
    shutil.copytree("photos/red", "other-photos/warm")
    shutil.copytree("photos/blue", "other-photos/cold")
    for name in ("photo.jpg", "a.jpg", "b.jpg", "more-photos/a.jpg", "queries/a.jpg"):
        save(Path(name), shop.photograph(0))


def test_the_trainers_commands(command, photos):
    run_commands(command, "Run: training")
    assert {"path", "identity", "pose"} <= set(np.load("codes.npz"))
    files = {"config.toml", "split.csv", "checkpoint.pt", "model.safetensors", "metrics.json", "report.html"}
    assert files | {"neurons.npz"} <= {path.name for path in Path("runs/grid").iterdir()}


def test_the_python_page(photos):
    embeddings = run_python("Run: Python")["embeddings"]
    assert [(len(one), one.dtype) for one in (embeddings.identity, embeddings.pose)] == [(2, np.float32)] * 2
    assert Path("runs/second/report.html").exists()


@pytest.mark.parametrize("file", sorted(RELEASE.glob("examples/*.py")), ids=lambda file: file.stem)
def test_an_example(file, toys, monkeypatch, capsys):
    """Briefly. test_examples.py checks that today's examples learn."""
    Path(file.name).write_text(re.sub(r"(steps=|range\()\d+", r"\g<1>4", file.read_text()))
    monkeypatch.setattr(sys, "argv", [file.name, str(toys), "run"])
    runpy.run_path(file.name, run_name="__main__")
    assert 0 <= float(capsys.readouterr().out.split()[-1]) < 10


def test_every_command_parses_and_names_real_recipes_settings_and_studies():
    for name, text in zip(
        ["recipe.toml", "study.toml"], blocks("Files: recipe.toml and study.toml", "toml"), strict=True
    ):
        Path(name).write_text(text)
    program, lines = typer.main.get_command(cli.app), list(commands("Parse: every command"))
    assert len(lines) > 100
    for words, _ in lines:
        command, rest = program, list(words)
        while hasattr(command, "commands"):
            command = command.commands[rest.pop(0)]
        command.make_context(words[0], rest)

        def given(flag, words=words):
            return [value for name, value in pairwise(words) if name == flag]

        [recipe] = given("--recipe") or [None]
        if words[0] == "study":
            plan = read_plan(words[1]).changed(recipe, None, given("--set"), given("--vary"))
            assert plan.pretrained_with(given("--pretrain-set"), None).cases() and resolve(plan.recipe), words
        else:
            assert resolve(recipe or "quick", **parse_assignments(given("--set"))), words


def test_the_documented_names_are_taken():
    kinds = "settings", "values of settings", "recipes", "studies", "formats"
    settings, values, recipes, studies, formats = (SECTIONS[f"Names: {kind}"].split() for kind in kinds)
    assert len(settings) > 90 and all(parse_assignments([f"{name}=1"]) for name in settings)
    assert all(resolve("quick", **parse_assignments([one])) for one in values)
    assert all(map(resolve, recipes)) and all(read_plan(name).cases() for name in studies)
    assert set(formats) <= set(FORMATS)
