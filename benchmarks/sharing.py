"""Time to the same validation accuracy, with view sharing against without.

python benchmarks/sharing.py ETH80 [--seeds 3] [--steps 100 200 400 800] [--recipe quick] [--set KEY=VALUE ...]

The learning rate's schedule spans a run, so each length is a run of its own. The goal is what the longest run
without sharing reaches, as a mean over seeds, and each side's time is that of its first run to reach it.
"""

import argparse
import time
from itertools import product

import pandas as pd
from bare import bare_training

from discnn.config.overrides import given_values
from discnn.config.settings import Settings
from discnn.recipes import resolve
from eval.scoring.outcome import validate

SCORES = ["category_accuracy", "transformation_accuracy", "recall_at_1_far"]


def trial(source: str, settings: Settings) -> dict[str, float]:
    stepper, model, data = bare_training(source, settings)
    started = time.perf_counter()
    for step in range(stepper.steps):
        loss = stepper(step).loss
    loss.item()  # waits for the device
    return {"seconds": time.perf_counter() - started, **validate(model, data)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, nargs="+", default=[100, 200, 400, 800])
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--set", nargs="+", default=[])
    options = parser.parse_args()
    fixed = given_values(["val_share=0.3", *options.set], {})
    cases = product(range(options.seeds), sorted(options.steps), (False, True))
    cases = [{"seed": seed, "steps": steps, "share_views": shares} for seed, steps, shares in cases]
    runs = pd.DataFrame([case | trial(options.source, resolve(options.recipe, **fixed | case)) for case in cases])
    means = runs.groupby(["share_views", "steps"])[["seconds", *SCORES]].agg(["mean", "std"])
    print(means.round(3).to_string())
    means = means.xs("mean", axis=1, level=1)
    for score in SCORES:
        goal = means.loc[False][score].iloc[-1]
        seconds = means["seconds"].where(means[score] >= goal).groupby("share_views").min()
        outcome = "never with sharing" if seconds.isna().any() else f"{seconds[True] / seconds[False]:.2f} of the time"
        print(f"{score} of {goal:.3f}: {outcome}")


if __name__ == "__main__":
    main()
