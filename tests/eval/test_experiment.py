import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import discnn
from discnn.run import Run
from eval.experiment import evaluate, train
from eval.retrieve import retrieve
from pairs.errors import InputError
from pairs.images import Framing, load
from pairs.render import render
from tests.toys import TINY, make_toys, tiny


def test_a_run_has_its_files_and_the_keys_that_apply(trained):
    names = {"config.toml", "split.csv", "checkpoint.pt", "model.safetensors", "metrics.json", "report.html"}
    assert names <= {path.name for path in trained.folder.iterdir()}
    metrics = trained.read_metrics()
    assert {"transformation_accuracy", "recall_at_1", "recall_at_1_far", "pairs_per_second"} <= metrics.keys()
    assert not {"category_top5", "recall_at_1_other_sequence", "seen_geomean"} & metrics.keys()
    assert metrics["category_accuracy"] > 0.9
    assert metrics["images_per_second"] == pytest.approx(2 * metrics["pairs_per_second"])
    assert metrics["pairs_per_second"] * metrics["train_seconds"] == pytest.approx(8 * (60 - 2))
    assert evaluate(trained.folder) == pytest.approx(metrics)


def test_the_report_is_self_contained(trained):
    page = trained.report.read_text()
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    for part in (
        "chance 33.3%",
        "By identity embedding",
        "By pose embedding",
        "Confusion matrix",
        "Between over within",
        "filter 1",
    ):
        assert part in page


def test_evaluating_on_a_moved_copy_leaves_out_the_training_objects(trained, toys, tmp_path):
    shutil.copytree(toys, tmp_path / "moved")
    found, stored = evaluate(trained.folder, tmp_path / "moved/views.csv"), trained.read_metrics()
    assert found == pytest.approx({name: stored[name] for name in found}) and "recall_at_1_far" in found


def test_retrieval_ranks_by_identity_distance_and_never_finds_the_query(trained, toys):
    query = toys / "red/red0/2.png"
    (found,) = retrieve(trained.folder, gallery=toys, queries=[query], k=999)
    paths = [hit["path"] for hit in found["neighbours"]]
    assert len(paths) == 71 and str(query) not in paths
    identity = (
        discnn.load(trained.folder).encode(np.stack([load(path, Framing(16)) for path in [query, *paths]])).identity
    )
    assert [hit["distance"] for hit in found["neighbours"]] == pytest.approx(
        sorted(cdist(identity[:1], identity[1:])[0]), abs=1e-4
    )


def test_two_runs_are_compared_only_on_what_both_held_out(trained, toys, tmp_path):
    table = trained.read_manifest()
    leaked = table["object"] == table["object"][table["split"] == "test"].iloc[0]
    table.assign(split=table["split"].mask(leaked, "train")).to_csv(tmp_path / "m.csv", index=False)
    rival = train(tmp_path / "m.csv", tmp_path / "rival", tiny(method="baseline"))
    found = retrieve(trained.folder, k=99, against=rival.folder, out=tmp_path / "page.html")
    shown = {hit["path"] for query in found for hit in query["neighbours"] + query["against"]}
    assert shown == set(table["path"][(table["split"] == "test") & ~leaked])
    assert "rival (baseline)" in (tmp_path / "page.html").read_text()
    with pytest.raises(InputError, match="did not write it"):
        retrieve(trained.folder, out=rival.report)


def test_users_text_stays_text(toys, tmp_path):
    table = pd.read_csv(toys / "views.csv").assign(path=lambda t: f"{toys}/" + t["path"])
    odd = {"red": "<script>x</script>", "green": "=1+1", "blue": "a\tb\nc"}
    table.assign(category=table["category"].map(odd)).to_csv(tmp_path / "m.csv", index=False)
    run = train(tmp_path / "m.csv", tmp_path / "run", tiny())
    assert "<script>" not in run.report.read_text() and "&lt;script&gt;" in run.report.read_text()
    assert ",'=1+1," in run.split.read_text() and set(run.read_manifest()["category"]) == set(odd.values())
    lines = next(run.folder.glob("*/identity/metadata.tsv")).read_text().splitlines()
    assert len(lines) == 1 + 18 and len({line.count("\t") for line in lines}) == 1


def test_bad_images_and_a_lone_object_warn_and_training_goes_on(tmp_path, capsys):
    folder = make_toys(tmp_path / "toys", objects=2)
    shutil.rmtree(folder / "blue/blue1")
    (folder / "red/red0/3.png").write_text("not a picture")
    run = train(folder, tmp_path / "run", tiny())
    warnings, manifest = capsys.readouterr().err, run.read_manifest()
    assert "red0/3.png (not an image)" in warnings and re.search("one object.*blue", warnings)
    assert list(manifest["path"][manifest["split"] == "unused"]) == [str(folder / "red/red0/3.png")]
    assert set(manifest["split"][manifest["category"] == "blue"]) == {"train"}


def test_with_one_object_a_category_the_report_says_so(tmp_path):
    run = train(make_toys(tmp_path / "toys", objects=1), tmp_path / "run", tiny())
    assert "Every category is one object" in run.report.read_text()


def test_with_nothing_held_out_there_is_still_a_model(toys, tmp_path):
    run = train(toys, tmp_path, tiny(test_share=0, val_share=0))
    assert "category_accuracy" not in run.read_metrics() and "No image was held out" in run.report.read_text()


def test_coil_trains_without_categories(real, tmp_path):
    before, after = (
        train(real / "coil20", tmp_path / str(steps), tiny(steps=steps, size=32, batch=32)).read_metrics()
        for steps in (1, 150)
    )
    assert "category_accuracy" not in after and after["recall_at_1_far"] > before["recall_at_1_far"] + 0.1


def test_the_rgbd_recipe_runs_a_trial_on_rendered_frames(tmp_path):
    render(tmp_path / "set", layout="rgbd", size=16, images=7 * 72).unlink()
    (tmp_path / "trials.txt").write_text("****** trial 1 ******\ncar_1\n\n****** trial 2 ******\ncar_2\n")
    settings = tiny("discnn-rgbd", size=67, width=1, test_instances=str(tmp_path / "trials.txt"), trial=2)
    run = train(tmp_path / "set", tmp_path / "run", settings)
    manifest = run.read_manifest()
    assert set(manifest["object"][manifest["split"] == "test"]) == {"car_2"} and set(manifest["crop"]) == {"mask"}
    assert len(discnn.load(run.folder).labels.transformations) == 12
    assert evaluate(run.folder) == pytest.approx(run.read_metrics())


def test_class_folders_that_were_renamed_are_still_scored_on_test_images_only(toys, tmp_path):
    for image in toys.glob("*/*/*.png"):
        (tmp_path / "before" / image.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, tmp_path / "before" / image.parts[-3] / f"{image.parent.name}-{image.name}")
    run = train(tmp_path / "before", tmp_path / "run", tiny(format="classes", method="baseline"))
    found = evaluate(run.folder, (tmp_path / "before").rename(tmp_path / "after"))
    assert found == pytest.approx({name: run.read_metrics()[name] for name in ("category_accuracy", "distance_ratio")})


def test_the_baseline_needs_no_pairs(toys, tmp_path):
    run = train(toys / "views.csv", tmp_path, tiny(method="baseline", neighbour_degrees=1))
    assert "pairs_per_second" not in run.read_metrics() and run.read_metrics()["images_per_second"] > 0


def test_a_finished_run_without_its_checkpoint_is_not_trained_over(trained, toys, tmp_path):
    shutil.copytree(trained.folder, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint.pt"))
    with pytest.raises(InputError, match="is finished"):
        train(toys, tmp_path / "run", trained.read_settings(), resume=True)


def test_shared_with_no_grid_says_how_to_score_unseen_combinations(toys, tmp_path, command):
    flags = [word for name, value in TINY.items() for word in ("--set", f"{name}={value}")]

    def run(name, *more):
        code, _, said = command(
            "train", toys / "views.csv", "--method", "shared", "--out", tmp_path / name, *flags, *more
        )
        assert code == 0, said
        return " ".join(said.split()), Run(tmp_path / name).read_metrics()

    said, metrics = run("plain")
    assert "--recipe grid-quick --method shared" in said and "unseen_geomean" not in metrics
    for advice in (["--recipe", "grid-quick"], ["--set", "unseen_cells=true"]):
        said, metrics = run(advice[1], *advice)
        assert "held out no combination" not in said and "unseen_geomean" in metrics


def test_a_run_of_the_earlier_default_resumes_with_its_own_loss(toys, tmp_path, command):
    run = train(toys / "views.csv", tmp_path, tiny("quick"))
    before = run.read_settings()
    assert command("train", toys / "views.csv", "--out", tmp_path, "--resume")[0] == 0
    assert discnn.load(run).settings.loss == run.read_settings().loss == before.loss != tiny("standard").loss
