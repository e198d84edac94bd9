"""Earlier work is not reused once what it depends on has changed."""

import json
import shutil

import pandas as pd
import pytest
from PIL import Image

from discnn.run import Run
from eval.experiment import evaluate, train
from eval.study.folder import claimed
from pairs.errors import InputError
from pairs.fingerprint import differences, fingerprint
from pairs.manifest import COLUMNS
from pairs.readers import read_source
from tests.test_formats import unpack  # noqa: F401 (a fixture)
from tests.toys import make_toys, tiny


def repaint(file):
    """Other pixels in a file of the same size."""
    content = bytearray(file.read_bytes())
    content[-1] ^= 0x80
    file.write_bytes(content)


@pytest.fixture
def source(tmp_path):
    """A manifest of BMP files, whose size says nothing of their pixels."""
    table = pd.read_csv(make_toys(tmp_path / "toys", objects=2) / "views.csv")
    for name in table["path"]:
        Image.open(tmp_path / "toys" / name).save(tmp_path / "toys" / name.replace("png", "bmp"))
    table.assign(path=table["path"].str.replace("png", "bmp")).to_csv(tmp_path / "toys/views.csv", index=False)
    return tmp_path / "toys/views.csv"


def turn_all(file, degrees):
    table = pd.read_csv(file)
    table.assign(azimuth=table["azimuth"] + degrees).to_csv(file, index=False)


@pytest.mark.parametrize("name", sorted(set(COLUMNS) - {"path", "mask"}))
def test_each_column_is_in_the_fingerprint(name):
    before = pd.DataFrame({"path": ["a", "b"], name: [1, 1]})
    assert differences(*(fingerprint(one, images=False) for one in (before, before.assign(**{name: [1, 2]})))) == [name]


def test_the_fingerprint_follows_contents_and_masks_and_not_the_folder(source, tmp_path):
    def of(file):
        manifest = read_source(file).manifest
        return fingerprint(manifest.assign(crop="mask", mask=str(file.parent / "red/red0/0.png"), note=str(file)))

    before, moved = of(source), shutil.copytree(source.parent, tmp_path / "moved")
    assert of(moved / "views.csv") == before
    repaint(moved / "red/red0/0.bmp")
    repaint(source.parent / "red/red0/0.png")
    assert differences(before, of(moved / "views.csv")) == differences(before, of(source)) == ["images"]


def test_a_run_notices_changed_angles_and_images(source, tmp_path, command):
    run = train(source, tmp_path / "run", tiny(steps=2))
    scores, test = run.metrics.read_bytes(), run.read_manifest().query("split == 'test'")["path"]
    turn_all(source, 90)
    code, _, said = command("train", source, "--out", run.folder, "--resume")
    assert code == 2 and "changed: azimuth" in said
    repaint(tmp_path / test.iloc[0])
    code, printed, said = command("evaluate", run.folder, "--json")
    assert code == 0 and test.iloc[0] in said
    assert "recall_at_1" in json.loads(printed) and "probe_category_chance" not in json.loads(printed)
    assert test.iloc[0] in command("retrieve", run.folder, "--json")[2]
    for name in ("report", "neurons"):
        code, _, said = command(name, run.folder)
        assert code == 2 and test.iloc[0] in said
    assert run.metrics.read_bytes() == scores


def test_a_run_of_the_release_notices_changed_angles(unpack, command):  # noqa: F811
    turn_all(unpack("7cf4271") / "toys/views.csv", 90)
    code, _, said = command("train", "toys/views.csv", "--out", "discnn", "--resume")
    assert code == 2 and "changed: azimuth" in said


def test_the_scores_of_a_replaced_model_are_not_repeated(unpack):  # noqa: F811
    unpack("7cf4271")
    shutil.copy("best/model.safetensors", "discnn")
    assert "train_seconds" in evaluate("best") and "train_seconds" not in evaluate("discnn")


@pytest.mark.parametrize("change", ["azimuth", "images", "trials.txt"])
def test_a_study_notices_changed_labels_images_and_lists(source, tmp_path, change):
    (trials := tmp_path / "trials.txt").write_text("red0\n")
    settings, run = tiny(test_instances=str(trials)), Run(tmp_path / "study/runs/one")

    def go_on():
        with claimed(tmp_path / "study", [(source, settings)], {run: settings}):
            run.write_metrics({"steps": 1})

    go_on()
    go_on()
    if change == "azimuth":
        turn_all(source, 1)
    else:
        repaint(trials if change == "trials.txt" else source.parent / "red/red0/0.bmp")
    with pytest.raises(InputError, match=f"have changed.*{change}"):
        go_on()
