"""Running a study, and resuming a stopped one."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from discnn.config.methods import METHODS
from discnn.config.overrides import flatten
from discnn.config.settings import Settings
from discnn.data.dataset import read_subset
from discnn.data.splitting import make_grid
from discnn.recipes import resolve
from discnn.run import Run
from discnn.training.finetune import NETWORK_KEYS
from eval.experiment import train
from eval.study.folder import claimed
from eval.study.page import write_study_page
from eval.study.plan import LEVELS, Case, Plan
from pairs.errors import InputError
from pairs.io.progress import console, warn
from pairs.io.tables import write_table

_MOST_LEVELS = 5
# In the path of a run to start from, this stands for the seed of the run that starts from it.
SEED = "{seed}"


class Summary(NamedTuple):
    finished: int
    failed: int
    results: str
    report: str


class Job(NamedTuple):
    case: Case
    settings: Settings
    run: Run
    parent: "tuple[Settings, Run] | None"


def run_study(plan: Plan, source: Path, out: Path, pretrain: Path | None = None) -> Summary:
    """Train what is missing, and write ``results.csv`` and ``report.html``. A failed run is tried again next time."""
    if not plan.vary:
        raise InputError("Nothing is left to vary. Add a [vary] table or --vary KEY=A,B.")
    plan = _with_levels(plan, source)
    each = product(range(plan.most_seeds), plan.cases())
    jobs = [_job(plan, case, seed, out) for seed, case in each if seed < plan.seeds_of(case)]
    if any(job.parent for job in jobs) and pretrain is None:
        raise InputError("This study starts from networks trained on other images. Name those with --pretrain SOURCE.")
    sources = [(source, jobs[0].settings)]
    sources += [(pretrain, job.parent[0]) for job in jobs if pretrain and job.parent][:1]
    runs = {job.run: job.settings for job in jobs} | {job.parent[1]: job.parent[0] for job in jobs if job.parent}
    with claimed(out, sources, runs):
        return _run_jobs(plan, jobs, source, out, pretrain)


def _run_jobs(plan: Plan, jobs: list[Job], source: Path, out: Path, pretrain: Path | None) -> Summary:
    rows = [_row(job, done=bool(job.run.stored_metrics())) for job in jobs]
    try:
        for number, job in enumerate(jobs):
            if rows[number]["status"] == "pending":
                console.print(f"Run {number + 1} of {len(jobs)}: {job.run.folder.name}")
                rows[number] = _attempt(job, source, pretrain)
                write_table(pd.DataFrame(rows), out / "results.csv")
    finally:
        results = pd.DataFrame(rows)
        write_table(results, out / "results.csv")
        write_study_page(out / "report.html", plan, source, results)
    finished = int((results["status"] == "done").sum())
    if not finished:
        raise InputError(f"Every run failed. The first: {rows[0]['error']}")
    return Summary(finished, len(jobs) - finished, str(out / "results.csv"), str(out / "report.html"))


def _job(plan: Plan, case: Case, seed: int, out: Path) -> Job:
    """``start`` is ``scratch``, a run folder, or a method to pretrain the same network with, on the same seed."""
    settings = resolve(plan.recipe, **case.settings, seed=seed)
    if settings.data.test_instances and "trial" not in case.settings:
        settings = settings.changed(trial=seed + 1)
    start, parent = settings.start and settings.start.replace(SEED, str(seed)), None
    if start in METHODS:
        own = flatten(plan.pretrain, "the study's [pretrain]")
        network = {name: value for name, value in settings.flat().items() if name in NETWORK_KEYS}
        before = resolve(str(own.pop("recipe", "quick")), **network | own | {"method": start, "seed": seed})
        varied = {key: label for key, label in case.labels.items() if key in NETWORK_KEYS}
        parent = before, Run(out / "pretrain" / Case({"method": start, **varied}, {}).folder_name(seed))
        start = str(parent[1].folder)
    settings = settings.changed(start=None if start in (None, "scratch") else str(Path(str(start)).absolute()))
    return Job(case, settings, Run(out / "runs" / case.folder_name(seed)), parent)


def _with_levels(plan: Plan, source: Path) -> Plan:
    """Fill in the source's levels of diversity, and size the training sets by the lowest level in the study."""
    first = plan.model_copy(update={"vary": {key: value for key, value in plan.vary.items() if key != "seen"}})
    settings = resolve(plan.recipe, **first.cases()[0].settings)
    found = read_subset(source, settings.data)
    seen = plan.vary.get("seen")
    if seen in (LEVELS, [LEVELS]):
        levels = sorted(make_grid(found, settings.changed(unseen_cells=True)).cells.levels, reverse=True)
        seen = [*reversed(levels[:: -(-len(levels) // _MOST_LEVELS)])]
    if not isinstance(seen, list) or not all(isinstance(level, int) for level in seen):
        return plan
    fewest = {} if settings.grid.fewest_seen else {"fewest_seen": min(map(int, map(str, seen)))}
    return plan.model_copy(update={"vary": plan.vary | {"seen": seen}, "set": plan.set | fewest})


def _attempt(job: Job, source: Path, pretrain: Path | None) -> dict[str, object]:
    try:
        if job.parent and pretrain and not job.parent[1].metrics.exists():
            train(pretrain, job.parent[1].folder, job.parent[0], resume=True)
        train(source, job.run.folder, job.settings, resume=True)
    except Exception as error:  # whatever ends one run must not end the others
        message = str(error) or repr(error)
        warn(f"{job.run.folder.name} failed: {message}")
        return _row(job, done=False) | {"status": "failed", "error": message}
    return _row(job, done=True)


def _row(job: Job, done: bool) -> dict[str, object]:
    trial = {"trial": job.settings.data.trial} if job.settings.data.test_instances else {}
    status = {"status": "done" if done else "pending", "run": f"runs/{job.run.folder.name}"}
    own: dict[str, object] = {**job.case.labels, "seed": job.settings.seed, **trial, **status}
    return {**own, **(job.run.read_metrics() if done else {}), **own}  # a metric never replaces a label of its name
