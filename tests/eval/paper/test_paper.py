import numpy as np
import pandas as pd
import pytest
from scipy import stats

from discnn.recipes import resolve
from discnn.run import Run
from eval.paper import runner
from eval.paper.findings import finding, verdict
from eval.paper.plan import PAPERS, Row, read_paper
from eval.study.statistics import Estimate
from pairs.errors import InputError
from tests.toys import TINY, contents, make_toys

SMALL = [f"{key}={value}" for key, value in TINY.items()]
FLAGS = [word for assignment in SMALL for word in ("--set", assignment)]


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", PAPERS)
def test_each_row_compares_different_runs_that_a_study_trains(name, full, tmp_path):
    paper = read_paper(name)
    plans = {study: runner.study_plan(paper, study, tmp_path, {}, None, full) for study in paper.studies}
    runs = {
        (study, case.labels["variant"]): resolve(plan.recipe, **case.settings)
        for study, plan in plans.items()
        for case in plan.cases()
    }
    for claim in paper.claims:
        assert any(row.decides for row in claim.rows)
        for row in claim.rows:
            assert len({runs[row.study, variant] for variant in row.variants}) == len(row.variants), row.label
    for (study, variant), settings in runs.items():
        if settings.start:
            before = paper.studies[study].pretraining
            parent = runs[before, paper.variants[variant]["start"]]
            assert (settings.network, settings.data.size) == (parent.network, parent.data.size)
            assert plans[study].seeds <= plans[before].more_seeds[paper.variants[variant]["start"]]


@pytest.mark.parametrize(
    ("gain", "margin", "answer"),
    [(3, 1, "yes"), (1, 0.5, "yes"), (0.5, 1, "no"), (-9, 5, "no"), (1.5, 1.6, "unsettled"), (9, None, "unsettled")],
)
def test_no_needs_an_interval_that_rules_out_the_promised_gain(gain, margin, answer):
    assert verdict(Estimate(gain, margin, 6), least=2) == answer


def test_a_lead_is_compared_seed_by_seed_where_all_four_runs_finished():
    a, b, c, d = scores = np.random.default_rng(0).random((4, 5))
    rows = [(name, seed, scores[place, seed]) for place, name in enumerate("abcd") for seed in range(5)]
    results = pd.DataFrame(rows, columns=["variant", "seed", "score"])
    results.loc[4, "score"] = None  # a's last seed failed
    row = Row(label="", study="", first=("a", "b"), second=("c", "d"))
    found = finding(row, results.sample(frac=1, random_state=0), "score", 2)
    low, high = stats.ttest_rel(100 * (c - d)[:4], 100 * (a - b)[:4]).confidence_interval()
    assert found.gain == pytest.approx(((low + high) / 2, (high - low) / 2, 4))
    assert found.first.mean == pytest.approx(100 * (a - b)[:4].mean())
    assert finding(row, results, "other", 2) is None


def test_fine_tuning_starts_from_the_run_of_its_seed_and_a_repeat_trains_nothing(toys, tmp_path):
    paper = read_paper("zhao")
    transfer = paper.claims[-1].model_copy(update={"rows": paper.claims[-1].rows[:1]})
    accuracy = paper.claims[0].model_copy(update={"rows": paper.claims[0].rows[:1]})
    studies = {name: paper.studies[name] for name in ("ilab", "rgbd")}
    paper = paper.model_copy(update={"claims": [accuracy, transfer], "studies": studies})
    data = [f"ilab={toys / 'views.csv'}", f"RGBD={make_toys(tmp_path / '<other>') / 'views.csv'}"]
    out, settings = tmp_path / "out", [*SMALL, "rgbd.steps=3"]
    assert runner.run_paper(paper, out, data, settings, seeds=2)[:2] == (8, 0)
    tuned = Run.open(out / "rgbd/runs/variant-baseline-tuned_seed-1").read_settings()
    assert (tuned.start, tuned.train.steps) == (str(out / "ilab/runs/variant-baseline_seed-1"), 3)

    def mean(variant):
        runs = [Run(out / f"ilab/runs/variant-{variant}_seed-{seed}") for seed in (0, 1)]
        return 100 * np.mean([run.read_metrics()["category_accuracy"] for run in runs])

    first = pd.read_csv(out / "claims.csv").iloc[0]
    assert (first["paper_first"], first["paper_second"]) == (79.6, 83.6)
    assert first["gain"] == pytest.approx(mean("discnn") - mean("baseline"), abs=0.01)
    before = contents(out / "ilab/runs")
    assert runner.run_paper(paper, out, data, settings, seeds=2)[:2] == (8, 0)
    assert contents(out / "ilab/runs") == before
    claims = (out / "claims.csv").read_bytes()
    with pytest.raises(InputError, match="holds a study of"):
        runner.run_paper(paper, out, [data[0], f"rgbd={toys}"], settings, seeds=2)
    with pytest.raises(InputError, match="holds the results of disCNN"):
        runner.run_paper(read_paper("madan"), out)
    assert (out / "claims.csv").read_bytes() == claims


def test_the_command_renders_a_stand_in_and_says_what_the_other_rows_need(tmp_path, command, monkeypatch):
    render = runner.render
    monkeypatch.setattr(runner, "render", lambda out, **own: render(out, **own | {"size": 16, "images": 500}))
    code, printed, said = command("paper", "Madan", "--out", tmp_path, "--seeds", 1, *FLAGS)
    assert code == 0 and "report.html" in printed, said
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert set(claims["data"]) == {"rendered street"} and set(claims["verdict"]) == {"unsettled"}
    assert "--data mnist=PATH" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": ["ilab"]}, "NAME=PATH"),
        ({"data": ["ilba=."]}, "ilab"),
        ({"data": ["ilab=nowhere"]}, "does not exist"),
        ({"data": ["ilab=.", "iLab=."]}, "twice"),
        ({"data": ["rgbd=."], "full": True}, "--data ilab"),
        ({"full": True}, "real datasets"),
        ({"assignments": ["method=baseline"]}, "compare values of method"),
        ({"assignments": ["rgbd.lr=-1"]}, "lr=-1"),
        ({"assignments": ["seed=3"]}, "own seeds"),
        ({"seeds": 0}, "seeds"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        runner.run_paper(read_paper("zhao"), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_mistake_in_the_last_dataset_is_found_first(toys, tmp_path):
    with pytest.raises(InputError, match="nowhere"):
        runner.run_paper(read_paper("zhao"), tmp_path, [f"rgbd={toys}"], ["rgbd.test_instances=nowhere.txt"])
    assert not contents(tmp_path)


@pytest.mark.parametrize("file", ["report.html", "eth80/study.toml"])
def test_a_folder_of_other_work_is_left_alone(file, tmp_path):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("mine")
    with pytest.raises(InputError, match="another --out"):
        runner.run_paper(read_paper("zhao"), tmp_path)
    assert contents(tmp_path) == {file: b"mine"}
