import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from discnn.models.history import UNTRAINED, History
from discnn.models.model import load_model
from eval.experiment import train
from tests.toys import save, tiny


@pytest.fixture
def score(command):
    def run(*arguments):
        code, printed, said = command("score", *arguments, "--json")
        return json.loads(printed) if code == 0 else said

    return run


def test_a_run_and_its_embeddings_score_as_the_run_did(score, command, trained, toys, tmp_path):
    command("embed", trained.folder, toys / "views.csv", "--out", tmp_path / "codes.npz")
    for model in (trained.folder, tmp_path / "codes.npz"):
        found = score(model, toys / "views.csv", "--seed", 0)
        assert {"recall_at_1_far", "probe_pose_from_identity", "distance_ratio"} <= found.keys()
        assert found == pytest.approx({name: trained.read_metrics()[name] for name in found}, abs=1e-4)


def test_on_a_grid_a_run_has_its_own_neuron_scores(score, toys, tmp_path):
    run = train(toys / "views.csv", tmp_path, tiny(method="separate", seen=12))
    found = score(run.folder, toys / "views.csv", "--seed", 0, "--seen", 12)
    assert "category_neuron_share" in found
    assert found == pytest.approx({name: run.read_metrics()[name] for name in found}, abs=1e-4)


def test_anyones_embeddings_are_scored_in_any_order(score, toys, tmp_path):
    table = pd.read_csv(toys / "views.csv").sample(frac=1, random_state=0)
    noise = np.random.default_rng(0).normal(size=(len(table), 2))
    np.savez(tmp_path / "noise.npz", path=table["path"].to_numpy(str), identity=noise)
    distances = np.linalg.norm(noise[:, None] - noise, axis=2) + np.diag(np.full(len(table), np.inf))
    objects = table["object"].to_numpy()
    found = score(tmp_path / "noise.npz", toys / "views.csv")
    assert found["recall_at_1"] == (objects[distances.argmin(axis=1)] == objects).mean()
    ideal = {
        "identity": pd.get_dummies(table["category"]).to_numpy(),
        "pose": pd.get_dummies(table["azimuth"]).to_numpy(),
    }
    np.savez(tmp_path / "ideal.npz", path=table["path"].to_numpy(str), **ideal)
    found = score(tmp_path / "ideal.npz", toys / "views.csv", "--seen", 12)
    assert found["category_specialization"] == found["pose_specialization"] == found["probe_pose_from_pose"] == 1
    assert found["category_neuron_share"] == pytest.approx(3 / 9)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"identity": np.zeros((1, 2))}, "needs the arrays"),
        ({"path": ["red/red0/0.png"], "identity": np.zeros((1, 2))}, "no embedding of"),
        ({"path": ["a", "a"], "identity": np.zeros((2, 2))}, "twice"),
        ({"path": ["a"], "identity": np.zeros((1, 2)), "box": [1, 2]}, "box must be"),
        ({"path": ["a"], "identity": np.full((1, 2), np.nan)}, "finite"),
        ({"path": np.array(["a"], object), "identity": np.zeros((1, 2))}, "array of str"),
    ],
)
def test_a_bad_file_says_why(score, toys, tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    assert cause in score(tmp_path / "bad.npz", toys)


def test_a_model_file_anywhere_and_its_embeddings_leave_out_what_it_learned_from(
    score, command, trained, toys, tmp_path
):
    moved = shutil.copytree(toys, tmp_path / "moved") / "views.csv"
    alone = shutil.copy(trained.model, tmp_path / "alone.safetensors")
    command("embed", alone, moved, "--out", tmp_path / "codes.npz")
    for model in (trained.folder, trained.model, alone, tmp_path / "codes.npz"):
        found = score(model, moved)
        assert found == pytest.approx({name: trained.read_metrics()[name] for name in found}, abs=1e-4)
    split = trained.read_manifest()
    split[split["split"] == "train"][["path", "object"]].to_csv(tmp_path / "train.csv")
    assert "Every image that would be scored" in score(alone, tmp_path / "train.csv")
    assert command("evaluate", trained.model, "--json")[1] == command("evaluate", trained.folder, "--json")[1]
    assert "discnn score" in command("evaluate", alone)[2] and "--gallery" in command("retrieve", alone, "--json")[2]


def test_a_model_file_that_kept_no_history_says_so(command, trained, toys, tmp_path):
    replace(load_model(trained.folder), history=History()).save(tmp_path / "earlier.safetensors")
    command("embed", tmp_path / "earlier.safetensors", toys, "--out", tmp_path / "codes.npz")
    for model in ("earlier.safetensors", "codes.npz"):
        code, _, said = command("score", tmp_path / model, toys)
        assert code == 0 and "does not record" in " ".join(said.split())


def test_a_history_knows_images_by_contents_objects_by_name_and_every_run_before(tmp_path):
    files = [str(save(tmp_path / f"{n}.png", np.full((8, 8, 3), n, np.uint8))) for n in range(5)]
    copy = str(shutil.copy(files[0], tmp_path / "copy.png"))

    def table(*rows):
        columns = ["path", "category", "object", "x0", "split"]
        return pd.DataFrame(rows, columns=columns).assign(y0=0.0, x1=8.0, y1=8.0)

    first = UNTRAINED.after(table((files[0], "cup", "a", 0, "train"), (files[0], "cup", "b", 4, "test")))
    both = first.after(table((files[1], "cup", "c", 0, "val"), (files[2], "cup", "d", 0, "test")))
    asked = table(
        (copy, "cup", "renamed", 1, None),
        (copy, "cup", "b", 4, None),
        (files[1], "cup", "c", 0, None),
        (files[2], "cup", "d", 0, None),
        (files[3], "cup", "a", 0, None),
        (files[4], "dog", "a", 0, None),
    )
    assert both.covers(asked).tolist() == [True, False, True, False, True, False]
    assert both.covers(asked, whole_objects=False).tolist() == [True, False, True, False, False, False]
    assert both.covers(asked.drop(columns="category"))[-1]
    assert both.is_complete and not History().after(asked).is_complete


def test_the_embeddings_of_boxes_score_as_their_model_does(score, command, trained, tmp_path):
    rows = ["path,object,x0,y0,x1,y1"]
    for shot in range(3):
        save(tmp_path / f"{shot}.png", np.random.default_rng(shot).integers(256, size=(16, 48, 3), dtype=np.uint8))
        rows += [f"{shot}.png,p{at},{16 * at},0,{16 * at + 15.5},16" for at in range(3)]
    (source := tmp_path / "boxes.csv").write_text("\n".join(rows))
    command("embed", trained.folder, source, "--out", tmp_path / "codes.npz")
    assert score(tmp_path / "codes.npz", source) == pytest.approx(score(trained.folder, source), abs=1e-4)
    assert json.loads(command("predict", trained.folder, source, "--json")[1])[1]["box"] == [16, 0, 32, 16]
    query = tmp_path / "0.png"
    assert len(json.loads(command("retrieve", trained.folder, "--gallery", source, "--query", query, "--json")[1])) == 1
    with np.load(tmp_path / "codes.npz") as stored:
        np.savez(tmp_path / "bare.npz", path=stored["path"], identity=stored["identity"])
    assert "no array called box" in " ".join(score(tmp_path / "bare.npz", source).split())
