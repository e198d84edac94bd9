import shutil

import pandas as pd
import pytest
from scipy import stats

from discnn.recipes import resolve
from discnn.run import Run
from eval.study import runner
from eval.study.plan import STUDIES, read_plan
from eval.study.statistics import differences, means
from pairs.errors import InputError
from tests.toys import TINY, make_toys

SMALL = [f"{key}={value}" for key, value in TINY.items()]


@pytest.mark.parametrize("name", STUDIES)
def test_every_built_in_study_resolves(name):
    plan = read_plan(name)
    cases = plan.changed(None, 1, [], ["seen=6"] if "seen" in plan.vary else []).cases()
    assert len({resolve(plan.recipe, **case.settings) for case in cases}) > 1
    assert len({case.folder_name(0) for case in cases}) == len(cases)


def test_intervals_are_students_and_differences_are_paired_by_seed():
    a, b = [0.5, 0.7, 0.6], [0.56, 0.74, 0.68]
    results = pd.DataFrame({"method": list("aaabbb"), "seed": [0, 1, 2, 2, 1, 0], "score": a + b[::-1]})
    mean, gain = means(results, ["method"], "score")["a",], differences(results, ["method"], "score")["b",]
    for found, test in ((mean, stats.ttest_1samp(a, 0)), (gain, stats.ttest_rel(b, a))):
        assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(test.confidence_interval())


def test_a_study_survives_a_failure_and_a_stop_and_goes_on(toys, tmp_path, monkeypatch):
    train, calls = runner.train, []

    def flaky(source, folder, settings, resume):
        calls.append(folder.name)
        if len(calls) in (2, 4):
            raise RuntimeError("out of <memory>") if len(calls) == 2 else KeyboardInterrupt
        return train(source, folder, settings, resume)

    monkeypatch.setattr(runner, "train", flaky)
    plan = read_plan("diversity").changed(None, 1, SMALL, ["method=shared,separate"])
    with pytest.raises(KeyboardInterrupt):
        runner.run_study(plan, toys / "views.csv", tmp_path)
    assert list(pd.read_csv(tmp_path / "results.csv")["status"]) == ["done", "failed", "done", "pending"]
    assert "out of &lt;memory&gt;" in (tmp_path / "report.html").read_text()
    assert runner.run_study(plan, toys / "views.csv", tmp_path)[:2] == (4, 0)
    assert calls[4:] == [calls[1], calls[3]]
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results["seen"]) == [6, 6, 12, 12] and results["training_images"].nunique() == 1
    for other, message in (({"steps": 7}, "steps was 6"), ({"method": "shared"}, "leave out")):
        with pytest.raises(InputError, match=message):
            runner.run_study(plan.changed(None, None, [], [], **other), toys / "views.csv", tmp_path)


def test_a_users_study_through_the_command(toys, tmp_path, command):
    (tmp_path / "mine.toml").write_text(
        'title = "<b>Mine"\n[vary]\n'
        'rival = [{name = "=plain $x_$", method = "baseline"}, {name = "ours", tie_weight = 0.2}]\n'
    )
    small = [part for assignment in SMALL for part in ("--set", assignment)]
    assert command("study", tmp_path / "mine.toml", toys, "--out", tmp_path / "s", "--seeds", 2, *small)[0] == 0
    assert list(pd.read_csv(tmp_path / "s/results.csv")["rival"]) == ["'=plain $x_$", "ours"] * 2
    page = (tmp_path / "s/report.html").read_text()
    assert "&lt;b&gt;Mine" in page and "±" in page


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[vary]\nlr = [0.1, -1]", "lr=-1"),
        ("[vary]\nmethods = ['a']", "Did you mean 'method'"),
        ("[vary]\nlr = [0.1, 0.1]", "twice"),
        ("[vary]\nseed = [1, 2]", "own seeds"),
        ("seeds = 99999\n[vary]\nlr = [0.1]", "limit"),
        ("seeds = 2", "vary"),
    ],
)
def test_a_faulty_study_is_refused_before_any_run(toys, tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        runner.run_study(read_plan(tmp_path / "s.toml"), toys, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_transfer_study_pretrains_once_a_seed_and_follows_the_rgbd_trials(toys, tmp_path, command):
    for image in toys.glob("*/*/*.png"):
        category, number = image.parent.name[:-1], int(image.parent.name[-1]) + 1
        (tmp_path / "rgbd").mkdir(exist_ok=True)
        shutil.copy(image, tmp_path / f"rgbd/{category}_{number}_1_{5 * int(image.stem) + 1}_crop.png")
    (tmp_path / "trials.txt").write_text("".join(f"****** trial {n} ******\nred_{n}\nblue_{n}\n" for n in (1, 2, 3)))
    small = [part for assignment in SMALL for part in ("--set", assignment)]
    arguments = [
        "study",
        "transfer",
        tmp_path / "rgbd",
        "--out",
        tmp_path / "s",
        "--seeds",
        2,
        "--steps",
        3,
        *small[:6],
    ]
    arguments += ["--test-instances", tmp_path / "trials.txt", "--set", "method=discnn", "--vary", "scheme=gaps:5,10"]
    assert "--pretrain" in command(*arguments)[2]
    assert command(*arguments, "--pretrain", toys)[0] == 0
    results = pd.read_csv(tmp_path / "s/results.csv")
    assert list(results["trial"]) == [1, 1, 2, 2] and len(list(tmp_path.glob("s/pretrain/*"))) == 2
    for row in results.itertuples():
        run = Run(tmp_path / "s" / row.run)
        assert set(run.read_manifest().query("split == 'test'")["object"]) == {f"red_{row.trial}", f"blue_{row.trial}"}
        parent = str(tmp_path / f"s/pretrain/method-baseline_seed-{row.seed}")
        assert run.read_settings().start == (parent if row.start == "baseline" else None)


def test_sizes_that_are_lowered_stay_apart_and_changed_data_is_refused(tmp_path):
    source = make_toys(tmp_path / "toys") / "views.csv"
    plan = read_plan("train-size").changed(None, 1, [*SMALL, "method=shared"], ["train_images=500,1000"])
    runner.run_study(plan, source, tmp_path / "s")
    results = pd.read_csv(tmp_path / "s/results.csv")
    assert list(results["train_images"]) == [500, 1000] and list(results["training_images"]) == [12, 12]
    source.write_text("".join(source.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="have changed"):
        runner.run_study(plan, source, tmp_path / "s")


def test_a_study_can_vary_a_setting_that_is_a_list(tmp_path):
    (tmp_path / "own.toml").write_text('[vary]\nstages = [{ name = "a", pooled_stages = [1] }]')
    plans = (
        read_plan(tmp_path / "own.toml"),
        read_plan("methods").changed(None, 1, ["method=tied"], ["pooled_stages=1;1,2"]),
    )
    stages = [resolve(**case.settings).network.pooled_stages for plan in plans for case in plan.cases()]
    assert stages == [(1,), (1,), (1, 2)]


def test_one_value_can_have_more_seeds(toys, tmp_path):
    (tmp_path / "mine.toml").write_text(
        'seeds = 1\nmore_seeds = { baseline = 2 }\n[vary]\nmethod = ["baseline", "discnn"]'
    )
    plan = read_plan(tmp_path / "mine.toml").changed(None, None, SMALL, [])
    results = pd.read_csv(runner.run_study(plan, toys / "views.csv", tmp_path / "out").results)
    assert results[["method", "seed"]].to_numpy().tolist() == [["baseline", 0], ["discnn", 0], ["baseline", 1]]
    assert plan.changed(None, 1, [], []).most_seeds == 1
