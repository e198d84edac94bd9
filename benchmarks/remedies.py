"""The remedies for unseen cells at every `seen_bonus`. A bonus acts at test time only, so one run serves for all.

python benchmarks/remedies.py tune SOURCE --seen 20 --set fewest_seen=10 [steps=300 ...] > tuning.csv
python benchmarks/remedies.py choose tuning.csv ...
python benchmarks/remedies.py test SOURCE --seen 10 20 [--seeds 5] [--only crm pooled] [--set ...] > test.csv

`tune` tries every remedy at the same rates, on validation cells and objects. `choose` gives each its one choice, by the
harmonic mean over all the tables. The `rivals` study holds those choices, and `test` trains its runs with no reports.
"""

import argparse
from itertools import product
from pathlib import Path
from statistics import harmonic_mean

import pandas as pd
from bare import bare_training

from discnn.config.overrides import parse_assignments
from discnn.devices import fast_kernels
from discnn.recipes import resolve
from discnn.training.statistics import refresh_statistics
from eval.scoring.classification import cell_metrics
from eval.scoring.views import Views
from eval.study.plan import read_plan

RATES = (0.003, 0.01, 0.03)
DRO_RATES = (0.01, 0.1)
BONUSES = (-12, -8, -6, -4, -2, -1, 0, 1, 2, 3, 4)
TUNING_SEED = 10
REMEDIES = {
    case.labels["variant"]: case.settings
    for case in read_plan("rivals").changed(None, None, [], [], seen=0).cases()
    if case.settings["method"] != "tied" and case.labels["variant"] != "separate"
}


def trial(source: str, remedy: str, **given: object) -> list[dict[str, object]]:
    """Train once, and give a row for each bonus."""
    # The network only records its seen cells if the bonus is not 0.
    settings = resolve("grid-quick", **REMEDIES[remedy] | given | {"seen_bonus": 1})
    stepper, model, data = bare_training(source, settings)
    with fast_kernels(model.device):
        for step in range(stepper.steps):
            stepper(step)
    refresh_statistics(model, data)
    views = Views.of(model, data, "test", "unseen")
    both, rows = {"seen": views.only("test"), "unseen": views.only("unseen")}, []
    run = {"source": settings.data.format or Path(source).name, "seen": settings.grid.seen, "seed": settings.seed}
    run |= {"remedy": remedy, "lr": settings.train.lr, "dro_rate": settings.loss.dro_rate}
    for bonus in BONUSES:
        model.network.heads.cells.seen_bonus = bonus
        scores = {f"{kind}_geomean": cell_metrics(part, kind)[f"{kind}_geomean"].value for kind, part in both.items()}
        rows.append(run | {"seen_bonus": bonus, **scores, "harmonic_mean": harmonic_mean(scores.values())})
    return rows


def candidates() -> list[dict[str, object]]:
    """What ``tune`` tries."""
    return [
        {"remedy": remedy, "lr": rate, "dro_rate": dro_rate, "cells": "validation", "seed": TUNING_SEED}
        for rate, remedy in product(RATES, REMEDIES)
        for dro_rate in (DRO_RATES if REMEDIES[remedy].get("objective") == "group-dro" else DRO_RATES[:1])
    ]


def choices(trials: pd.DataFrame) -> pd.Series:
    means = trials.groupby(["remedy", "lr", "dro_rate", "seen_bonus"])["harmonic_mean"].mean()
    return means[means.groupby("remedy").idxmax()].sort_values(ascending=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["tune", "choose", "test"])
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--seen", type=int, nargs="+", default=[None])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=REMEDIES, default=REMEDIES)
    parser.add_argument("--set", nargs="+", default=[])
    options = parser.parse_args()
    if options.command == "choose":
        print(choices(pd.concat(map(pd.read_csv, options.paths))).round(4).to_string())
        return
    fixed = {"fewest_seen": min(options.seen)} | parse_assignments(options.set)
    tested = [{"remedy": remedy, "seed": seed} for seed, remedy in product(range(options.seeds), REMEDIES)]
    runs = [run for run in (candidates() if options.command == "tune" else tested) if run["remedy"] in options.only]
    cases = product(options.paths, options.seen, runs)
    rows = [row for source, seen, run in cases for row in trial(source, **fixed | run, seen=seen)]
    print(pd.DataFrame(rows).round(4).to_csv(index=False), end="")


if __name__ == "__main__":
    main()
