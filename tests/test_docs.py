"""The docs' links lead somewhere, and their commands are ones that the program takes."""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import typer

import cli
from discnn.config.overrides import parse_assignments
from discnn.losses import LOSSES
from discnn.recipes import resolve
from eval.paper.plan import read_paper
from eval.study.plan import read_plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    return re.findall(r"^discnn (.*)", text, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_commands_parse_and_name_real_recipes_settings_and_studies():
    assert len(commands()) > 30
    for line in commands():
        name, *words = shlex.split(line, comments=True)
        typer.main.get_command(cli.app).commands[name].make_context(name, list(words))
        following = list(pairwise(words))
        recipe = dict(following).get("--recipe", "quick")
        settings = [value for flag, value in following if flag == "--set"]
        if name == "paper":
            datasets = "|".join(read_paper(words[0]).data)
            settings = [re.sub(rf"^({datasets})\.", "", one) for one in settings]
        assert resolve(recipe, **parse_assignments(settings))
        assert name != "study" or read_plan(words[0]).vary


def test_the_list_of_losses_is_the_table():
    rows = "".join(f"| `{name}` | {loss.description} |\n" for name, loss in LOSSES.items())
    assert f"|---|---|\n{rows}\n" in (ROOT / "docs/method.md").read_text(encoding="utf-8"), rows


def test_the_python_page_runs(toys, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toys, "photos")
    for name in ("photo.jpg", "a.jpg", "b.jpg"):
        shutil.copy(toys / "red/red0/0.png", name)
    page, names = (ROOT / "docs/python.md").read_text(encoding="utf-8"), {}
    blocks = re.findall(r"```python\n(.*?)```", page, re.S)
    exec("\n".join(blocks).replace("steps=400", "steps=2, size=16"), names)
    assert names["embeddings"].identity.shape == (2, 256)
    report, score = (command(*shlex.split(line)) for line in re.findall(r"^discnn (.*)", page, re.MULTILINE))
    assert report[0] == 0 and (tmp_path / "runs/first/report.html").exists()
    assert score[0] == 0 and "category_neuron_share" in score[1]
