import re

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import discnn
from discnn.models.heads import Labels
from discnn.models.topologies import Network
from discnn.recipes import resolve
from discnn.run import Run
from discnn.training.finetune import copy_weights, finetune_settings
from discnn.training.run_settings import run_settings
from eval.experiment import train
from pairs.errors import InputError
from pairs.manifest import normalise
from pairs.splits import split_objects, take_shots
from tests.toys import tiny


def network(recipe, seed, **changes):
    torch.manual_seed(seed)
    return Network(resolve(recipe, **changes), Labels(list("abc")))


@pytest.mark.parametrize(
    ("parent", "child", "features"),
    [("baseline", "discnn", 1024), ("discnn", "baseline", 1024), ("discnn", "baseline", 4096)],
)
def test_the_papers_transfers_keep_every_layer_but_the_heads(parent, child, features):
    old, new = (
        network("discnn-ilab", seed, method=m, size=67, features=features) for seed, m in enumerate((parent, child))
    )
    done = copy_weights(old, new)
    assert all(map(torch.equal, old.trunk.parameters(), new.trunk.parameters()))
    assert done.new == done.left_behind == ["heads.category.weight", "heads.category.bias"] and not done.misfits
    assert new.heads.category.in_features == (features if child == "baseline" else features // 2)


def test_a_shared_trunk_fills_both_branches():
    old, new = network("grid-quick", 0, method="shared"), network("grid-quick", 1, method="split-2")
    copy_weights(old, new)
    for branch in (new.identity_branch, new.pose_branch):
        assert all(map(torch.equal, old.trunk.stage4.parameters(), branch.stage4.parameters()))


def test_finetune_says_what_it_loaded_and_a_frozen_trunk_stays_as_it_was(trained, toys, tmp_path, command):
    code, _, said = command(
        "finetune",
        trained.folder,
        toys,
        "--format",
        "classes",
        "--shots",
        2,
        "--freeze",
        "--steps",
        30,
        "--out",
        tmp_path,
    )
    assert code == 0 and "--method baseline" in said
    assert re.search(r"Loaded from .*trunk\.stem, ", said) and re.search(r"anew.*heads\.category", said)
    assert ".weight" not in said
    parent, child = (discnn.load(folder).network.trunk.state_dict() for folder in (trained.folder, tmp_path))
    assert all(torch.equal(parent[name], child[name]) for name in parent)
    metrics = Run(tmp_path).read_metrics()
    assert metrics["training_images"] == 6 and metrics["category_accuracy"] > 0.8
    assert command("finetune", trained.folder, toys, "--out", tmp_path, "--resume")[0] == 0


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--set", "features=8"], 0, r"changed shape.*top\.2\.weight was \(16, 128\) and is \(8, 128\)"),
        (["--set", "features=8", "--freeze"], 2, "freeze would leave"),
        (["--backbone", "resnet18"], 2, "No layer"),
        (["--shots", 13], 2, "--shots 13.*blue has 12"),
    ],
)
def test_a_mismatch_is_never_silent(trained, toys, tmp_path, command, flags, code, message):
    found = command("finetune", trained.folder, toys, "--steps", 2, "--out", tmp_path, *flags)
    assert found[0] == code and re.search(message, found[2])


def test_a_random_backbone_cannot_be_frozen(toys, tmp_path):
    with pytest.raises(InputError, match="freeze needs"):
        train(toys, tmp_path, tiny(freeze=True))


@given(st.integers(0, 99))
def test_shots_are_nested_and_never_validate(seed):
    rows = [{"path": f"{c}/{n}", "category": c, "split": "test" if n < 3 else "train"} for c in "ab" for n in range(23)]
    manifest = normalise(pd.DataFrame(rows))
    before = set()
    for shots in (5, 10, 20):
        split = take_shots(manifest, split_objects(manifest, seed, val_share=0.1), shots, seed)
        assert list(manifest["category"][split == "train"].value_counts()) == [shots, shots]
        assert before < (before := set(manifest["path"][split == "train"]))
        assert ((split == "val").sum(), (split == "test").sum()) == (0 if shots == 20 else 4, 6)


def test_finetuning_keeps_the_parents_split_or_says_that_it_leaks(toys, tmp_path, command):
    parent = train(toys, tmp_path / "parent", tiny(seed=1))
    assert "too high" not in command("finetune", parent.folder, toys, "--out", tmp_path / "same")[2]
    assert Run(tmp_path / "same").read_manifest()["split"].equals(parent.read_manifest()["split"])
    assert "too high" in command("finetune", parent.folder, toys, "--seed", 0, "--out", tmp_path / "other")[2]
    assert "too high" in Run(tmp_path / "other").report.read_text()


def test_frozen_features_are_not_shared_between_pooled_and_unpooled(toys, tmp_path):
    shape = {"backbone": "resnet18", "width": 0.125, "size": 40, "steps": 2}
    parent = train(toys, tmp_path / "parent", tiny(**shape))
    for pooling, units in ((True, 32), (False, 128)):
        run = train(
            toys, tmp_path / str(pooling), tiny(**shape, start=str(parent.folder), freeze=True, pooling=pooling)
        )
        assert discnn.load(run.folder).network.identity_units == units


def test_finetuning_says_when_the_parent_saw_the_unseen_cells(trained, toys, tmp_path, command):
    flags = toys / "views.csv", "--recipe", "grid-quick", "--method", "tied", "--steps", 2, "--out"
    assert "images of the unseen cells" in command("finetune", trained.folder, *flags, tmp_path / "leaks")[2]
    parent = train(toys / "views.csv", tmp_path / "parent", tiny("grid-quick", size=24))
    code, _, said = command("finetune", parent.folder, *flags, tmp_path / "sound")
    assert code == 0 and "too high" not in said
    assert Run(tmp_path / "sound").read_settings().network.pooled_stages == (1, 2)


def test_a_recipe_brings_its_own_identity_code_but_nothing_new_is_frozen(trained, toys):
    thawed, frozen = (
        finetune_settings(trained.folder, toys, "best", {"freeze": freeze}).network for freeze in (False, True)
    )
    best = resolve("best").network
    assert (thawed.pooled_stages, thawed.object_code, thawed.features) == (best.pooled_stages, True, 16)
    assert (frozen.pooled_stages, frozen.object_code) == (None, True)


def test_another_method_gets_its_own_settings_and_keeps_the_users(toys, tmp_path):
    run = train(toys / "views.csv", tmp_path, tiny("grid-quick", method="tied", size=24, steps=2))
    tuned = finetune_settings(run.folder, toys, None, {"method": "separate"})
    for settings in (tuned, resolve(run.config, method="separate")):
        assert (settings.loss.spare_unseen, settings.train.lr, settings.train.batch) == (False, 0.003, 8)


def test_detectors_are_copied_by_stage():
    old, new = (network("grid-quick", 0, method="tied", pooled_stages=stages) for stages in ("1,2", "0,2"))
    done = copy_weights(old, new)
    assert "pooled.detectors.0.0.weight" in done.new and "pooled.detectors.2.0.weight" in done.loaded


def test_the_default_recipe_still_freezes_a_pretrained_backbone(toys, tmp_path):
    def network(**given):
        return run_settings(toys, tmp_path, None, {"backbone": "timm/resnet18.a1_in1k", **given}, False, None).network

    assert network(backbone="small").pooled_stages and network(freeze=True).object_code
    assert network(freeze=True).pooled_stages is None


def test_freezing_a_default_run_keeps_its_pooled_stages_only_where_the_recipe_has_some(toys, tmp_path):
    parent = train(toys / "views.csv", tmp_path, tiny("standard", steps=2)).folder
    kept = [finetune_settings(parent, toys, recipe, {"freeze": True}).network for recipe in (None, "best", "quick")]
    assert [network.pooled_stages for network in kept] == [(2,), (2,), None]
