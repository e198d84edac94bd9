"""From what a user has, with no categories or only some labels, to a model."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import discnn
from discnn.metrics.recognition import direction_errors
from eval.experiment import train
from tests.toys import VIEWS, film, save, tiny


@pytest.fixture(scope="module")
def videos(toys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for one in sorted(toys.glob("*/*")):
        film(folder / f"{one.name}.mp4", [np.asarray(Image.open(one / f"{view}.png")) for view in range(VIEWS)])
    return folder


def test_videos_without_categories_give_a_search(videos, tmp_path, command):
    run = train(videos, tmp_path / "run", tiny(steps=30, turn=270))
    metrics, page = run.read_metrics(), (run.folder / "report.html").read_text(encoding="utf-8")
    assert "category_accuracy" not in metrics and {"recall_at_1", "viewpoint_error_degrees"} <= set(metrics)
    assert "Confusion" not in page
    video = cv2.VideoCapture(str(videos / "red1.mp4"))
    cv2.imwrite(str(tmp_path / "query.png"), [video.read()[1] for _ in range(3)][2])
    code, out, _ = command("retrieve", run.folder, "--gallery", videos, "--query", tmp_path / "query.png", "--json")
    nearest = json.loads(out)[0]["neighbours"][0]
    assert (code, nearest["path"], nearest["frame"]) == (0, str(videos / "red1.mp4"), 2)


def test_the_final_model_trains_on_everything(videos, tmp_path):
    run = train(videos, tmp_path / "run", tiny(train_on_all=True))
    assert set(run.read_manifest()["split"]) == {"train"} and "recall_at_1" not in run.read_metrics()


def test_partly_labelled_rows_train_and_angles_are_learned_across_the_wrap(toys, tmp_path):
    table = pd.read_csv(toys / "views.csv").assign(path=lambda rows: f"{toys}/" + rows["path"])
    table["azimuth"] = (table["azimuth"] - 90) % 360
    truth = table.copy()
    table.loc[::7, "azimuth"] = None
    table.loc[table["object"] == "red0", "category"] = None
    table.loc[20, "object"] = "single"
    table.to_csv(tmp_path / "m.csv", index=False)
    run = train(
        tmp_path / "m.csv", tmp_path / "run", tiny(steps=150, lr=0.01, viewpoint="train", rotation_weight=1, shift=0)
    )
    metrics = run.read_metrics()
    assert metrics["viewpoint_error_degrees"] < 25 and metrics["rotation_error_degrees"] < 15
    guesses = pd.DataFrame(discnn.load(run.folder).predict(truth["path"]))
    assert ((guesses["azimuth"] - truth["azimuth"] + 180) % 360 - 180).abs().median() < 20


def test_direction_errors_are_angles():
    assert direction_errors(np.array([[2.0, 0, 0], [1, 1, 0]]), np.array([0.0, 1, 0])) == pytest.approx([90, 45])


def test_queries_that_cannot_be_read_are_named(trained, toys, tmp_path, command):
    (tmp_path / "IMG_2.DNG").touch()
    search = "retrieve", trained.folder, "--gallery", toys / "red", "--json", "--query"
    for query in (tmp_path, tmp_path / "IMG_2.DNG"):
        code, _, said = command(*search, query)
        assert code == 2 and "JPEG or PNG" in said
    save(tmp_path / "a.png")
    _, found, said = command(*search, tmp_path, "--format", "classes")
    assert "IMG_2.DNG" in said and json.loads(found)[0]["neighbours"][0]["category"].startswith("red")


def test_one_test_object_is_said_to_give_no_recall(toys, tmp_path):
    page = train(toys / "red", tmp_path, tiny()).report.read_text(encoding="utf-8")
    assert "no recall" in page and "by recall" not in page


def test_motion_does_not_replace_its_manifest(toys, tmp_path, command):
    rows = [f"{toys}/red/red0/{view}.png,a,{view}" for view in range(2)]
    (tmp_path / "m.csv").write_text("\n".join(["path,object,rotation_degrees", *rows]))
    code, _, said = command("motion", tmp_path / "m.csv", "--out", tmp_path / "m.csv")
    assert code == 2 and "did not write it" in said
