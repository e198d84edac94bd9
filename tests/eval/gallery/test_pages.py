import json
import re
import shlex
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from discnn.gallery.answers import Answer, Candidate
from discnn.gallery.api import Gallery
from eval.gallery import evaluation_page, findings, identify_page, tiles
from eval.gallery.evaluation_page import evaluate_with_page as evaluate
from tests.discnn.gallery.shop import new_gallery, photograph_folder

MARKUP = '<script>alert(1)</script> "it\'s" $(ls) & mjölk'


def text(html):
    """What a reader sees."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", re.sub(r"<style>.*?</style>", "", html, flags=re.S))).split())


def part(page, id):
    return page.read_text(encoding="utf-8").split(f'<h2 id="{id}">')[1].split("<h2")[0]


def answering(gallery, monkeypatch, answers):
    """Have the gallery give these (object, confidence, rotation) in turn."""
    scripted = []
    for name, confidence, *rotation in answers:
        best = Candidate(object=name, score=1, view=gallery.views(name)[0].id, source="", points=[])
        scripted.append(
            Answer(object=name, category=None, known=confidence > 0.5, confidence=confidence, candidates=[best])
        )
        scripted[-1] |= {"rotation": rotation[0]} if rotation else {}
        scripted[-1] |= {} if confidence > 0.5 else {"reason": "a scripted doubt"}
    monkeypatch.setattr(gallery._recognizer, "answer", lambda *_: scripted.pop(0))


@pytest.fixture
def gallery(toy_gallery, tmp_path):
    return Gallery(shutil.copytree(toy_gallery, tmp_path / "my toys"))


def test_findings_against_counting():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame({"object": rng.choice([*"abcx"], 300), "guess": rng.choice([*"abc"], 300)})
    answers = answers.assign(confidence=rng.integers(0, 20, 300) / 20, in_gallery=answers["object"] != "x")
    answers = answers.assign(known=answers["confidence"] > 0.5, right=answers["object"] == answers["guess"])
    own = answers[answers["in_gallery"]]

    curve = findings.trade_off(answers)
    assert list(curve["threshold"]) == sorted(set(answers["confidence"]), reverse=True)
    for threshold, *got in curve.to_numpy():
        passed = answers["confidence"] >= threshold
        assert got == pytest.approx([passed[own.index].mean(), answers["right"][passed].mean()])

    confusions = findings.confusions(answers)
    assert confusions["count"].is_monotonic_decreasing and len(confusions) == 9
    for one in confusions.to_dict("records"):
        same = answers.query("object == @one['object'] and guess == @one['guess'] and (in_gallery or known)")
        assert sorted(one["rows"]) == list(same.index) and one["known"] == same["known"].sum()
        assert answers["confidence"][one["rows"][0]] == same["confidence"].max()

    weak = findings.weak_objects(answers).set_index("object")
    assert weak["missed"].to_dict() == own[~(own["right"] & own["known"])]["object"].value_counts().to_dict()
    assert not answers["right"][weak["row"]].any()


def near_copy(file):
    """A gallery refuses the very same picture under a second name."""
    image = Image.open(file).convert("RGB")
    image.putpixel((0, 0), tuple(value ^ 1 for value in image.getpixel((0, 0))))
    return image


def test_the_evaluation_page_shows_each_mistake(gallery, toys, tmp_path, monkeypatch):
    gallery.add(near_copy(toys / "red/red1/0.png"), object=MARKUP)
    cases = [("red0", "red0", 0.9), *[(MARKUP, "green1", 0.8)] * 3, ("red2", "red3", 0.2), ("green0", "green0", 0.1)]
    cases += [("stranger", "green2", 0.7), ("stranger", "green3", 0.3)]
    photographs = pd.DataFrame({"path": toys / "blue/blue0/1.png", "object": [case[0] for case in cases]})
    answering(gallery, monkeypatch, [case[1:] for case in cases])
    evaluate(gallery, photographs, page := tmp_path / "page.html")

    html = page.read_text(encoding="utf-8")
    assert "<script" not in html and "Top-1 33.3%" in text(html) and "Unknown refused 50.0%" in text(html)
    assert set(re.findall(r'href="#(\w+)"', html)) <= set(re.findall(r' id="(\w+)"', html))
    _, worst, second = part(page, "confusions").split("<section")
    assert f"{MARKUP} taken for green1 In 3 of 3 photographs" in text(worst) and "red2 taken for red3" in text(second)
    assert re.findall(r'#view(\d+)"', worst) == [str(gallery.views(name)[0].id) for name in ("green1", MARKUP)]
    assert "stranger taken for green2" in text(part(page, "unknown")) and "green3" not in part(page, "unknown")
    assert "refused." in second and "refused." not in worst
    assert MARKUP in text(part(page, "duplicates")) and "similarity 1.00" in part(page, "duplicates")
    assert "as it is now 66.7% 20.0% 50.0%" in text(part(page, "precision"))

    assert list(map(unescape, re.findall(r"<h3>(.*)</h3>", part(page, "views")))) == [MARKUP, "red2", "green0"]
    assert "gallery add" not in html  # they are all one picture, so none is left to check advice on


def test_the_page_offers_a_calibration_only_if_it_works_and_gives_what_the_page_says(tmp_path, command):
    shop, page = new_gallery(tmp_path / "shop", range(4)), tmp_path / "page.html"
    evaluate(shop, photograph_folder(tmp_path / "few", range(4), range(2)), page)
    assert "gallery calibrate" not in part(page, "precision") and "8 photographs are too few" in part(page, "precision")
    evaluate(shop, photograph_folder(tmp_path / "more", range(6), range(9)), page)
    [offered] = re.findall(r'"command">(.*)</pre>', part(page, "precision"))
    code, out, _ = command(*(words := shlex.split(unescape(offered)))[1:], "--json")
    shares = (f"{json.loads(out)[key]:.1%}" for key in ("answered", "precision", "unknown_refused"))
    assert code == 0 and " ".join([words[-1], *shares]) in text(part(page, "precision"))


@pytest.mark.parametrize("name", ["identify", "evaluate"])
def test_both_pages_name_the_photographs_that_cannot_be_read(tmp_path, command, name):
    shop, photographs = new_gallery(tmp_path / "shop", [0]), photograph_folder(tmp_path / "photos", [0], range(2))
    (photographs / "p0/cut <b>.png").write_bytes(b"not an image")
    code, out, _ = command(name, shop.folder, photographs, "--json", "--out", page := tmp_path / "page.html")
    html = page.read_text(encoding="utf-8")
    assert code == 0 and "1 photograph could not be read" in text(html) and "cut &lt;b&gt;.png" in html
    assert name == "identify" or json.loads(out)["unreadable"] == [str(photographs / "p0/cut <b>.png")]


def test_axes_point_where_the_rotation_takes_them():
    assert tiles.axes([1, 0, 0, 0])[0] == ("z", 50, 50)  # it points away, so the others are drawn over it
    half = np.sqrt(0.5)
    assert sorted(tiles.axes([half, 0, 0, half])) == [("x", 50, 86), ("y", 14, 50), ("z", 50, 50)]  # right turns down
    assert sorted(tiles.axes([half, half, 0, 0])) == [("x", 86, 50), ("y", 50, 50), ("z", 50, 14)]  # z stands up


def test_dots_lie_on_a_picture_that_is_not_square():
    points = [[0, 0, 1, 1], [1, 1, 0.5, 0]]
    in_photograph, in_view = tiles.dots(points, (200, 100), False), tiles.dots(points, (50, 100), True)
    assert [dot[:2] for dot in in_photograph + in_view] == [(0, 25), (100, 75), (75, 100), (50, 0)]
    assert [dot[2] for dot in in_photograph] == [dot[2] for dot in in_view] and in_view[0][2] != in_view[1][2]


def test_both_pages_draw_the_axes(gallery, toys, tmp_path, monkeypatch):
    upright = {"qw": 1, "qx": 0, "qy": 0, "qz": 0}
    gallery.add(pd.DataFrame({"path": [toys / "blue/blue0/0.png"], "object": "cup", **upright}))
    turns = [np.roll(Rotation.from_euler("z", angle, degrees=True).as_quat(), 1).tolist() for angle in (5, 90, 90)]
    answering(gallery, monkeypatch, [("cup", 0.9, turn) for turn in turns] + [("cup", 0.1, turns[0])])
    photographs = pd.DataFrame({"path": [toys / "blue/blue0/1.png"] * 2, "object": "cup", **upright})
    evaluate(gallery, photographs, page := tmp_path / "page.html")
    _, worst, best = part(page, "orientation").split('class="shots turned"')
    assert "90.0° off" in worst and "5.0° off" in best
    guess, view = re.findall(r'class="x" d="M50 50L([^"]*)"', worst)
    assert (guess, view) == ("50.0 86.0", "86.0 50.0") and '<circle class="x" cx="86.0" cy="50.0"' in worst
    assert "1 rotation came out 20° or more off" in text(page.read_text(encoding="utf-8"))
    identify_page.identify_with_page(gallery, [toys / "blue/blue0/1.png"], 5, page := tmp_path / "found.html")
    assert 'class="x" d="M50 50L50.0 86.0"' in page.read_text(encoding="utf-8")
    identify_page.identify_with_page(gallery, [toys / "blue/blue0/1.png"], 5, page)
    assert 'class="x" d=' not in page.read_text(encoding="utf-8")  # an unknown answer is not shown turned


@pytest.mark.parametrize(
    ("photographs", "said"),
    [("blue", "Check the labels"), ("red0.png", "the gallery's own views"), (".", "Precision against share answered")],
)
def test_the_command_writes_a_page_of_any_photographs(command, toy_gallery, toys, tmp_path, photographs, said):
    source = (
        shutil.copy(toys / "red/red0/0.png", tmp_path / photographs) if "png" in photographs else toys / photographs
    )
    code, out, _ = command("evaluate", toy_gallery, source, "--json", "--out", page := tmp_path / "new/page.html")
    assert code == 0 and "object_accuracy" in json.loads(out) and said in text(page.read_text(encoding="utf-8"))


def test_a_large_gallery_searches_only_for_photographed_objects(gallery, toys, tmp_path, monkeypatch):
    for name, twin in (("red1", "photographed twin"), ("green1", "other twin")):
        gallery.add(near_copy(toys / name[:-1] / name / "0.png"), object=twin)
    monkeypatch.setattr(evaluation_page, "_MOST_SEARCHED", 3)
    evaluate(gallery, pd.DataFrame({"path": [toys / "red/red1/1.png"], "object": "red1"}), page := tmp_path / "p.html")
    assert "photographed twin" in part(page, "duplicates") and "other twin" not in part(page, "duplicates")


def test_the_identify_page_lists_the_answers_and_does_not_change_them(command, gallery, toys, tmp_path):
    gallery.add(toys / "blue/blue0/0.png", object=MARKUP)
    Image.open(toys / "blue/blue0/0.png").save(odd := tmp_path / "<i>&.png")
    arguments = "identify", gallery.folder, odd, toys / "green/green2", "-k", 3, "--json"
    code, out, _ = command(*arguments, "--out", page := tmp_path / "found.html")
    assert code == 0 and out == command(*arguments)[1]
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html and "<i>" not in html and MARKUP in text(html) and odd.name in text(html)
    for answer, shown in zip(json.loads(out), html.split("<section")[1:], strict=True):
        assert re.findall(r'#view(\d+)"', shown) == [str(one["view"]) for one in answer["candidates"]]
        assert answer["known"] or answer["reason"] in text(shown)


def test_of_many_photographs_the_least_sure_are_shown(gallery, toys, tmp_path, monkeypatch):
    monkeypatch.setattr(identify_page, "MOST_PHOTOGRAPHS", 2)
    answering(gallery, monkeypatch, [("red0", confidence) for confidence in (0.9, 0.3, 0.8, 0.7, 0.1, 0.6)])
    answers = identify_page.identify_with_page(gallery, [toys / "red/red0"], 5, page := tmp_path / "found.html")
    assert len(answers) == 6
    assert re.findall(r"confidence (\d+)%", page.read_text(encoding="utf-8")) == ["30", "10"]


@pytest.mark.parametrize("name", ["identify", "evaluate"])
def test_a_page_replaces_only_an_earlier_page(command, toy_gallery, toys, tmp_path, name):
    arguments = name, toy_gallery, toys / "red/red0/1.png", "--out", (page := tmp_path / "page.html")
    assert command(*arguments)[0] == command(*arguments)[0] == 0
    page.write_text("mine")
    code, _, err = command(*arguments)
    assert code == 2 and "Name another file" in err and page.read_text() == "mine"
