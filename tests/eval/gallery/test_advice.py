"""The page of ``evaluate`` advises a view only after trying it, and ``identify`` points to ``detect``."""

import re
import shlex
from html import unescape

import pandas as pd
import pytest

from discnn.gallery import trials
from discnn.gallery.recognizer import Recognizer
from eval.gallery.evaluation_page import evaluate_with_page
from tests.discnn.gallery.shop import new_gallery, photograph, photograph_folder
from tests.eval.gallery.test_pages import part, text
from tests.toys import contents, save


def answers(states):
    """R is right and known, r right but refused, w wrong and refused, W wrong and known."""
    rows = [
        (name, state in "Rr", state.isupper()) for name, own in zip("ab", states.split(), strict=True) for state in own
    ]
    return pd.DataFrame(rows, columns=["object", "right", "known"])


@pytest.mark.parametrize(
    ("after", "expected", "helps"),
    [
        ("Wwr RRw", (0, 0, []), False),
        ("RRR RRw", (3, 0, []), True),
        ("RRR Rrw", (3, 1, []), True),
        ("RRR Rww", (3, 1, ["b"]), False),
        ("RRR RRW", (3, 1, ["b"]), False),
        ("wwr rrw", (1, 2, []), False),
    ],
)
def test_a_view_helps_only_if_no_object_pays_for_it(after, expected, helps):
    trial = trials.compared(answers("Wwr RRw"), answers(after))
    assert trial == (6, *expected) and trial.helps == helps


def commands(page):
    found = re.findall(r'"command">(discnn gallery add.*?)</pre>', page.read_text(encoding="utf-8"))
    return [shlex.split(unescape(one)) for one in found]


def test_an_advised_view_does_what_the_page_says(tmp_path, command):
    """p0 has a new wrapping, which is the product of seed 5."""
    shop, photos = new_gallery(tmp_path / "my shop", range(3)), photograph_folder(tmp_path / "photos", [1, 2], range(3))
    for shot in range(4):
        save(photos / f"p0/{shot}.png", photograph(5, shot))
    stored = contents(shop.folder)
    before = evaluate_with_page(shop, photos, page := tmp_path / "page.html").answers
    [advised] = commands(page)
    assert contents(shop.folder) == stored and advised[-1] == "p0" and command(*advised[1:])[0] == 0
    after = shop.evaluate(photos).answers
    assert (
        not (before["right"] & before["known"])[before["object"] == "p0"].any()
        and (after["right"] & after["known"]).all()
    )
    assert "Tried on 9 other photographs, it made 3 answers better and 0 worse" in text(part(page, "views"))


def test_a_view_that_takes_a_siblings_photographs_is_not_advised(tmp_path):
    """One photograph of p1 is labelled p0."""
    shop, photos = new_gallery(tmp_path / "shop", range(3)), photograph_folder(tmp_path / "photos", range(3), range(4))
    save(photos / "p0/slip.png", photograph(1, 9))
    evaluate_with_page(shop, photos, page := tmp_path / "page.html")
    assert not commands(page) and "Do not add this photograph" in part(page, "views")


def test_identify_points_to_detect_where_it_sees_several_objects(tmp_path, command, monkeypatch):
    shop, photos = new_gallery(tmp_path / "shop", [0]), photograph_folder(tmp_path / "photos", [0, 1], range(2))
    usual, flags = Recognizer.answer, [False, True, True, False]

    def answer(*given):
        (found := usual(*given))["several"] = flags.pop(0)
        return found

    monkeypatch.setattr(Recognizer, "answer", answer)
    lines = command("identify", shop.folder, photos, "--out", page := tmp_path / "page.html")[1].splitlines()
    for shown in lines, map(text, page.read_text(encoding="utf-8").split("<section")[1:]):
        assert ["several objects: use discnn detect" in one for one in shown] == [False, True, True, False]
