"""One gallery that is trained for long enough to work: its answers, its export and its pages."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from discnn.data.synthetic_scenes.canvas import Layer, Scene
from discnn.gallery import training
from discnn.gallery.answers import SURE_BOX, is_shown
from discnn.gallery.api import Gallery
from discnn.gallery.export import REQUIREMENTS
from eval.gallery import fresh_scenes
from tests.discnn.gallery.lessons import quick_trace, shelf, studio_view, well_trained
from tests.discnn.gallery.test_export import BARE
from tests.eval.gallery.test_pages import MARKUP, part, text
from tests.toys import save

SEEDS = [0, 0, 1, 2, 0, 1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return well_trained(tmp_path_factory.mktemp("trained"))


@pytest.fixture
def gallery(original, tmp_path):
    return Gallery(shutil.copytree(original.folder, tmp_path / "my shop"))


def rightly_found(detections):
    """How many of the products have a sure box with their name."""
    sure = [one for one in detections if one.box_confidence >= SURE_BOX]
    overlaps = box_iou(torch.tensor([one.box for one in sure]).reshape(-1, 4), torch.tensor(shelf(SEEDS)[1]))
    return len({at for row, at in (overlaps > 0.4).nonzero().tolist() if sure[row].object == f"p{SEEDS[at]}"})


def test_it_finds_and_counts_what_heads_after_one_step_do_not(gallery, monkeypatch):
    """Confidence is not scaled for the tiny model, so sure boxes are counted, whether or not they are known."""
    found, bare = gallery.detect([shelf(SEEDS)[0], shelf([])[0]])
    counts = Counter(one.object for one in found.detections if one.box_confidence >= SURE_BOX)
    assert rightly_found(found.detections) >= 5 and counts == {"p0": 3, "p1": 2, "p2": 1}
    assert Counter(found.counts) <= counts and not any(map(is_shown, bare.detections))
    monkeypatch.setattr(training, "trace", quick_trace)
    gallery.train(steps=1, close_scenes=1, wide_scenes=2)
    assert rightly_found(gallery.detect(shelf(SEEDS)[0])[0].detections) <= 1


def test_an_object_added_since_is_recognised_and_a_removed_one_never_is(gallery):
    gallery.add(studio_view(3), "p3")
    gallery.remove("p0")
    pixels, boxes = shelf([0, 1, 2, 3])
    answers = gallery.identify([studio_view(seed)[5:, 3:] // 10 * 9 for seed in range(4)])
    detections = gallery.detect(pixels)[0].detections
    assert [one.object for one in answers[1:]] == ["p1", "p2", "p3"] and not answers[0].known
    assert {one.object for found in answers + detections for one in found.candidates} == {"p1", "p2", "p3"}
    overlaps = box_iou(torch.tensor([one.box for one in detections]), torch.tensor(boxes[3:]))
    assert overlaps.max() > 0.4 and detections[overlaps.argmax()].object == "p3"


def test_a_renamed_object_stays_trained_and_a_merged_one_is_listed_for_training(gallery, command):
    def listed():
        return json.loads(command("gallery", "list", gallery.folder, "--json")[1])["changed_since_training"]

    before = gallery.identify(studio_view(0))[0]
    gallery.rename("p0", "milk")
    after = gallery.identify(studio_view(0))[0]
    assert (after.object, after.confidence) == ("milk", before.confidence) and listed() == []
    assert "yes (identity, detector)\n" in command("gallery", "list", gallery.folder)[1]
    gallery.rename("p1", "p2")
    assert listed() == ["p2"] and gallery.identify(studio_view(1))[0].object == "p2"
    gallery.undo()
    gallery.add(studio_view(1)[::-1], "p1")
    gallery.add(studio_view(3), "p3")
    assert listed() == ["p1", "p3"]
    said = command("gallery", "list", gallery.folder)[1]
    assert f"2 of the objects came or changed since. Run: discnn gallery train '{gallery.folder}'" in said


def test_an_export_detects_the_same_without_torch_and_says_what_training_needs(gallery, tmp_path):
    save(photograph := tmp_path / "shelf.png", shelf(SEEDS)[0])
    gallery.export(out := tmp_path / "out")
    then_train = BARE.replace(
        "cli.main()", "try: cli.main()\nfinally: sys.argv[1:] = 'gallery', 'train', '.'; cli.main()"
    )
    program = [sys.executable, "-c", then_train, " ".join(REQUIREMENTS), "detect", out, photograph, "--json"]
    ended = subprocess.run(program, capture_output=True, text=True, cwd=out)
    assert json.loads(ended.stdout) == gallery.detect(photograph)
    assert ended.returncode == 2 and "Install discnn with its dependencies" in ended.stderr


def test_the_report_says_how_training_went(gallery, command):
    gallery.rename("p2", MARKUP)
    gallery.add(studio_view(3), "p3")
    code, out, _ = command("report", gallery.folder)
    html = (page := gallery.folder / "training/report.html").read_text(encoding="utf-8")
    assert code == 0 and str(page) in out and "<script" not in html and MARKUP in text(part(page, "cutouts"))
    assert set(re.findall(r'href="#(\w+)"', html)) <= set(re.findall(r' id="(\w+)"', html))
    assert "Real photographs score lower" in html and "1 object came or changed after training: p3" in text(html)
    right, total = map(int, re.search(r"Named rightly (\d+) of (\d+)", text(html)).groups())
    confused = sum(map(int, re.findall(r"In (\d+) scene", part(page, "confusions"))))
    assert right > 0.6 * total > 20 and right + confused == total
    losses = json.loads((gallery.folder / "training/metrics.json").read_text())["losses"]
    assert re.findall(r"From \S+ to ([\d.]+)<", html) == [f"{round(last, 5):.3g}" for last in losses.values()]


def test_boxes_are_counted_as_worked_by_hand():
    scene, square = Scene(np.zeros((96, 96, 3), np.uint8)), np.full((20, 20, 4), 255, np.uint8)
    for centre in (20, 20), (22, 20), (60, 60), (96, 20):  # the first is almost hidden, and half the last is outside
        scene.paste(Layer(square, 0), np.array(centre))
    found = np.array([[12, 10, 32, 30], [10, 10, 30, 30], [86, 10, 96, 30], [0, 70, 20, 90]])
    assert fresh_scenes.counted([(scene, found)]) == {"objects": 3, "found": 2, "false_finds": 1}
    assert fresh_scenes.counted([(scene, found[:0])]) == {"objects": 3, "found": 0, "false_finds": 0}
