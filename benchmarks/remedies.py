"""Tune the remedies for unseen cells, on validation cells and objects. The `rivals` study has the choices.

python benchmarks/remedies.py try SOURCE --seen 10 20 [--format NAME] [--seed 10] > SOURCE.csv
python benchmarks/remedies.py choose CSV ...

Every remedy gets the same rates and bonuses. A bonus acts at test time only, so one run serves for all of them.
A remedy keeps the one choice with the best harmonic mean, averaged over all sources and levels.
"""

import argparse
from itertools import product
from pathlib import Path
from statistics import harmonic_mean

import pandas as pd

from discnn.data.batches import Batches
from discnn.data.dataset import load_data
from discnn.devices import fast_kernels, keep_freed_memory
from discnn.recipes import resolve
from discnn.training.distributed import World
from discnn.training.loop import new_model
from discnn.training.optimizer import build_optimizer
from discnn.training.statistics import refresh_statistics
from discnn.training.step import TrainingStep
from eval.scoring.classification import cell_metrics
from eval.scoring.views import Views

RATES = (0.003, 0.01, 0.03)
BONUSES = (-12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4)
# A remedy, and the forms of it that are tried.
REMEDIES: dict[str, dict[str, dict[str, object]]] = {
    "pooled": {f"stages 1 to {last}": {"method": "pooled", "pooled_stages": [*range(1, last + 1)]} for last in (2, 3)},
    "crm": {method: {"method": method, "objective": "crm"} for method in ("separate", "shared")},
    "group dro": {
        f"dro_rate={rate}": {"method": "separate", "objective": "group-dro", "dro_rate": rate} for rate in (0.01, 0.1)
    },
    "adjusted separate": {"": {"method": "separate", "spare_unseen": True}},
    "adjusted shared": {"": {"method": "shared", "spare_unseen": True}},
    "separate": {"": {"method": "separate"}},
    "shared": {"": {"method": "shared"}},
}


def trial(source: str, remedy: str, form: str, **given: object) -> dict[str, object]:
    """Train once, and give the harmonic mean at each bonus."""
    # Any bonus but 0 has the network count its cells.
    settings = resolve("grid-quick", **REMEDIES[remedy][form], **given, cells="validation", seen_bonus=1)
    data, settings = load_data(source, settings)
    model = new_model(data, settings)
    batches, optimizer = Batches(data, model.labels, settings), build_optimizer(model.network, settings.train)
    stepper = TrainingStep(model, optimizer, batches, data.store.images, World())
    with fast_kernels(model.device):
        for step in range(stepper.steps):
            stepper(step)
    refresh_statistics(model, data)
    views = Views.of(model, data, "test", "unseen")
    both = {"seen": views.only("test"), "unseen": views.only("unseen")}
    row = {"source": settings.data.format or Path(source).name, "seen": settings.grid.seen, "seed": settings.seed}
    row |= {"remedy": remedy, "form": form, "lr": settings.train.lr}
    for bonus in BONUSES:
        model.network.heads.cells.seen_bonus = bonus
        scores = [cell_metrics(part, kind)[f"{kind}_geomean"].value for kind, part in both.items()]
        row[f"seen_bonus={bonus}"] = round(harmonic_mean(scores), 4)
    return row


def choices(trials: pd.DataFrame) -> pd.DataFrame:
    """Shared and Separate with a bonus are a remedy of their own, calibrated stacking."""
    means = trials.groupby(["remedy", "form", "lr"]).mean(numeric_only=True).filter(like="seen_bonus")
    plain = means.loc[["separate", "shared"], ["seen_bonus=0"]]
    calibrated = means.rename(index={name: f"calibrated {name}" for name in ("separate", "shared")}, level="remedy")
    means = pd.concat([calibrated.stack(), plain.stack()])
    return means[means.groupby("remedy").idxmax()].sort_values(ascending=False).to_frame("harmonic_mean")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("choose").add_argument("tables", nargs="+")
    trying = commands.add_parser("try")
    trying.add_argument("source")
    trying.add_argument("--seen", type=int, nargs="+", required=True)
    trying.add_argument("--format")
    trying.add_argument("--seed", type=int, default=10)
    options = parser.parse_args()
    if options.command == "choose":
        print(choices(pd.concat(pd.read_csv(table, keep_default_na=False) for table in options.tables)).round(4))
        return
    keep_freed_memory()
    fixed = {"format": options.format, "seed": options.seed, "fewest_seen": min(options.seen)}
    forms = [(remedy, form) for remedy in REMEDIES for form in REMEDIES[remedy]]
    rows = [
        trial(options.source, *form, **fixed, seen=seen, lr=rate)
        for seen, form, rate in product(options.seen, forms, RATES)
    ]
    print(pd.DataFrame(rows).to_csv(index=False), end="")


if __name__ == "__main__":
    main()
