import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from discnn.gallery import evaluation as scores
from discnn.gallery.answers import Answer, Candidate
from discnn.gallery.api import Gallery


def test_the_command_scores_what_identify_answers(command, toy_gallery, toys):
    code, out, err = command("evaluate", toy_gallery, toys, "--json")
    assert code == 0 and "left out of the scores: 8 of 72" in err
    answers = [
        one for one in Gallery(toy_gallery).identify(toys) if "blue" in one["path"] or "/0.png" not in one["path"]
    ]
    truth = np.array([one["path"].split("/")[-2] for one in answers])
    own, known = np.array(["blue" not in name for name in truth]), np.array([one["known"] for one in answers])
    right = truth == [one["object"] for one in answers]
    listed = [name in [c["object"] for c in one["candidates"]] for name, one in zip(truth, answers, strict=True)]
    got = json.loads(out)
    intervals, _ = got.pop("intervals"), got.pop("calibrations")
    assert got.pop("unreadable") == []
    assert got == pytest.approx(
        {
            "object_accuracy": right[own].mean(),
            "object_top5": np.array(listed)[own].mean(),
            "answered": known[own].mean(),
            "answered_precision": right[known].mean() if known.any() else None,
            "unknown_refused": 1 - known[~own].mean(),
            "photographs": 64,
            "strangers": 24,
        }
    )
    assert intervals["object_accuracy"][0] <= got["object_accuracy"] <= intervals["object_accuracy"][1]
    assert "unknown_refused" not in intervals  # four strangers are too few to resample


def test_each_share_has_its_own_denominator_and_intervals_resample_objects():
    rows = [(f"o{n}", True, n < 4, 1 if n < 3 else 2 if n < 5 else np.inf) for n in range(6) for _ in range(200)]
    rows += [("x", False, known, np.inf) for known in (True, False, False, False)]
    answers = pd.DataFrame(rows, columns=["object", "in_gallery", "known", "rank"]).assign(degrees=np.nan)
    metrics = scores.gallery_metrics(answers.assign(right=answers["rank"] == 1))
    assert [metrics[key].value for key in scores.KEYS] == pytest.approx([3 / 6, 5 / 6, 4 / 6, 600 / 801, 3 / 4])
    low, high = metrics["object_accuracy"].interval
    assert low < 0.2 and high > 0.8  # resampling 1,200 photographs would give 0.47 to 0.53


def test_orientation_honours_symmetry_and_counts_a_wrong_object_as_a_miss(trained, toys, tmp_path, monkeypatch):
    gallery = Gallery(tmp_path / "g", trained.folder)
    paths = [toys / f"red/red{n}/0.png" for n in range(3)]
    gallery.add(pd.DataFrame({"path": paths, "object": ["cup", "box", "flat"], "azimuth": [0, 0, None]}))
    truth = Rotation.from_euler("xy", [20, 50], degrees=True)
    cases = [("cup", "cup", 5), ("cup", "cup", 15), ("cup", "cup", 93), ("box", "box", 93), ("box", "flat", None)]
    cases += [("flat", "flat", None), ("stranger", "cup", 0)]
    answers = iter(
        Answer(object=guess, known=True, confidence=1.0, candidates=[Candidate(object=guess)], rotation=turn)
        for _, guess, off in cases
        for turn in [None if off is None else np.roll((truth * about_z(off)).as_quat(), 1).tolist()]
    )
    monkeypatch.setattr(gallery._recognizer, "answer", lambda *_: next(answers))
    photographs = pd.DataFrame({"path": toys / "red/red0/1.png", "object": [case[0] for case in cases]})
    photographs[["qx", "qy", "qz", "qw"]] = truth.as_quat()
    got = gallery.evaluate(photographs.assign(symmetry=photographs["object"].map({"box": "z:4"})))
    assert got["orientation_median_degrees"] == pytest.approx(10)  # of 3, 5, 15 and 93
    assert (got["orientation_within_10"], got["orientation_within_20"]) == (2 / 5, 3 / 5)


def about_z(degrees):
    return Rotation.from_euler("z", degrees, degrees=True)


def test_strangers_alone_and_own_views_alone_are_scored_with_a_warning(command, toy_gallery, toys, tmp_path):
    _, out, err = command("evaluate", toy_gallery, toys / "blue", "--json")
    assert json.loads(out)["object_accuracy"] is None and "none of the photographs' objects" in err
    shutil.copy(toys / "red/red0/0.png", tmp_path / "red0.png")
    _, out, err = command("evaluate", toy_gallery, tmp_path)
    assert out.split()[:2] == ["object_accuracy", "1.0"] and "own views" in err


def test_flags_of_the_other_kind_are_refused(command, toy_gallery, trained, toys, tmp_path):
    for arguments, message in [
        ((toy_gallery,), "labelled photographs"),
        ((toy_gallery, toys, "--turn", 360), "--turn"),
        ((trained.folder, "--out", tmp_path / "page.html"), "discnn report"),
    ]:
        code, _, err = command("evaluate", *arguments)
        assert code == 2 and message in err
