"""Running a study, and going on with a stopped one."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
import tomli_w

from discnn.data import read_subset
from discnn.recipes import read_toml, resolve
from discnn.run import Run, check_version
from discnn.settings import Settings
from discnn.splitting import make_grid
from eval.experiment import train
from eval.report.study_page import write_study_page
from eval.study.plan import LEVELS, Case, Plan
from pairs.errors import InputError
from pairs.files import is_hidden, write_text
from pairs.progress import console, warn
from pairs.table import write_table

FORMAT_VERSION = 1
_MOST_LEVELS = 5


class Outcome(NamedTuple):
    finished: int
    failed: int
    results: str
    report: str


class Job(NamedTuple):
    case: Case
    settings: Settings
    run: Run


def run_study(plan: Plan, source: Path, out: Path) -> Outcome:
    """Train what is missing, and write ``results.csv`` and ``report.html``. A failed run is tried again next time."""
    if not plan.vary:
        raise InputError("Nothing is left to vary. Add a [vary] table or --vary KEY=A,B.")
    plan = _with_levels(plan, source)
    jobs = [
        Job(case, resolve(plan.recipe, **case.settings, seed=seed), Run(out / "runs" / case.folder_name(seed)))
        for seed in range(plan.seeds)
        for case in plan.cases()
    ]
    _claim(out, source, jobs)
    rows = [_row(job, done=job.run.metrics.exists()) for job in jobs]
    try:
        for number, job in enumerate(jobs):
            if rows[number]["status"] == "pending":
                console.print(f"Run {number + 1} of {len(jobs)}: {job.run.folder.name}")
                rows[number] = _attempt(job, source)
                write_table(pd.DataFrame(rows), out / "results.csv")
    finally:
        results = pd.DataFrame(rows)
        write_table(results, out / "results.csv")
        write_study_page(out / "report.html", plan, source, results)
    finished = int((results["status"] == "done").sum())
    if not finished:
        raise InputError(f"Every run failed. The first: {rows[0]['error']}")
    return Outcome(finished, len(jobs) - finished, str(out / "results.csv"), str(out / "report.html"))


def _with_levels(plan: Plan, source: Path) -> Plan:
    """Fill in the source's levels of diversity, and size the training sets by the lowest level in the study."""
    first = plan.model_copy(update={"vary": {key: value for key, value in plan.vary.items() if key != "seen"}})
    settings = resolve(plan.recipe, **first.cases()[0].settings)
    found = read_subset(source, settings.data)
    seen = plan.vary.get("seen")
    if seen in (LEVELS, [LEVELS]):
        on_grid = settings.model_copy(update={"grid": settings.grid.model_copy(update={"unseen_cells": True})})
        levels = sorted(make_grid(found, on_grid).cells.levels, reverse=True)
        seen = [*reversed(levels[:: -(-len(levels) // _MOST_LEVELS)])]
    if not isinstance(seen, list) or not all(isinstance(level, int) for level in seen):
        return plan
    fewest = {} if settings.grid.fewest_seen else {"fewest_seen": min(map(int, map(str, seen)))}
    return plan.model_copy(update={"vary": plan.vary | {"seen": seen}, "set": plan.set | fewest})


def _claim(out: Path, source: Path, jobs: list[Job]) -> None:
    """Refuse a folder that holds anything but this study, before any run is trained."""
    marker, origin = out / "study.toml", str(source.resolve())
    if marker.exists():
        stored = read_toml(marker)
        check_version(marker, stored.get("format_version"), FORMAT_VERSION)
        planned = {job.run.folder.name for job in jobs}
        if stored["source"] != origin:
            raise InputError(f"{out} holds a study of {stored['source']}. Choose another --out.")
        if dropped := [path.parent.name for path in out.glob("runs/*/metrics.json") if path.parent.name not in planned]:
            raise InputError(
                f"{out} holds finished runs that this study would leave out of its results, such as {min(dropped)}. "
                "Give the same options as before (more seeds or values are fine), or choose another --out."
            )
    elif out.is_file() or (out.exists() and not all(is_hidden(path.name) for path in out.iterdir())):
        raise InputError(f"{out} is not empty and holds no study. Choose another --out.")
    for job in jobs:
        if job.run.config.exists():
            Run.open(job.run.folder).check_same(job.settings)
    write_text(marker, tomli_w.dumps({"format_version": FORMAT_VERSION, "source": origin}))


def _attempt(job: Job, source: Path) -> dict[str, object]:
    try:
        train(source, job.run.folder, job.settings, resume=True)
    except Exception as error:  # whatever ends one run must not end the others
        warn(f"{job.run.folder.name} failed: {error}")
        return _row(job, done=False) | {"status": "failed", "error": str(error) or repr(error)}
    return _row(job, done=True)


def _row(job: Job, done: bool) -> dict[str, object]:
    status = {"status": "done" if done else "pending", "run": f"runs/{job.run.folder.name}"}
    return {**job.case.labels, "seed": job.settings.seed, **status, **(job.run.read_metrics() if done else {})}
