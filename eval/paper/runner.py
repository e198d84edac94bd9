"""The ``paper`` command: render what is missing, run each study, and write the page."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from discnn.config.overrides import flatten, parse_assignments, split_assignments
from discnn.data.dataset import read_subset
from discnn.data.splitting import trial_objects
from discnn.recipes import resolve
from eval.paper.folder import Folder, Record
from eval.paper.page import PAGE, TABLE, write_paper
from eval.paper.plan import Paper
from eval.study.plan import Case, Plan
from eval.study.runner import SEED, run_study
from pairs.errors import InputError, some, unknown
from pairs.io.progress import console
from pairs.io.tables import printable
from pairs.readers import source_path
from pairs.render import render


class Summary(NamedTuple):
    finished: int
    failed: int
    claims: str
    report: str


def run_paper(
    paper: Paper,
    out: Path,
    data: Iterable[str] = (),
    assignments: Iterable[str] = (),
    seeds: int | None = None,
    full: bool = False,
) -> Summary:
    """Train what ``out`` lacks. The page is written after each study, so a stopped command leaves what is known.

    Args:
        data: ``NAME=PATH`` for each dataset that takes the place of a stand-in.
        assignments: ``KEY=VALUE`` for every run, or ``NAME.KEY=VALUE`` for those on one dataset.
        full: Whether to train the paper's own networks, for as long as it did.
    """
    given, changes = _given_sources(paper, data), _changes(paper, assignments)
    if full and not given:
        raise InputError(f"--full is for the real datasets. Name them with --data NAME=PATH: {some(paper.data)}.")
    available = set(given) | {name for name, one in paper.data.items() if one.stand_in and not full}
    plans = {
        name: study_plan(paper, name, out, changes[study.data], seeds, full)
        for name, study in paper.studies.items()
        if {study.data, paper.studies[study.pretraining or name].data} <= available
    }
    if not plans:
        first = {paper.studies[one.pretraining].data for one in paper.studies.values() if one.pretraining}
        raise InputError(f"These runs start from pretrained networks, so --full also needs --data {min(first)}=PATH.")
    for name, plan in plans.items():
        if source := given.get(paper.studies[name].data):  # a mistake in the last dataset is not to wait for hours
            settings = resolve(plan.recipe, **plan.cases()[0].settings).data
            trial_objects(settings)
            read_subset(source, settings)
    folder, finished, failed = Folder(out, paper.title), 0, 0
    for name, plan in plans.items():
        role = paper.studies[name].data
        source = given.get(role) or _stand_in(paper, role, out)
        console.print(f"Study {name}, on {source}.")
        done = run_study(plan, source, out / name)
        finished, failed = finished + done.finished, failed + done.failed
        images = printable(source.name) if role in given else f"rendered {source.name}"
        recipe = ", ".join([plan.recipe, *(f"{key} {printable(value)}" for key, value in plan.set.items())])
        folder.add(
            name, Record(images=images, recipe=recipe, metric=paper.data[role].metric if role in given else None)
        )
        write_paper(folder, paper, plans)
    return Summary(finished, failed, str(out / TABLE), str(out / PAGE))


def _given_sources(paper: Paper, data: Iterable[str]) -> dict[str, Path]:
    given = {}
    for assignment in data:
        name, equals, path = assignment.partition("=")
        if not (equals and path):
            raise InputError(f"--data {assignment}: write it as NAME=PATH, where NAME is one of {some(paper.data)}.")
        if (name := name.strip().lower()) not in paper.data:
            raise unknown("dataset in --data:", name, paper.data)
        if name in given:
            raise InputError(f"--data gives {name} twice. Keep one.")
        given[name] = source_path(path)
    return given


def _changes(paper: Paper, assignments: Iterable[str]) -> dict[str, dict[str, object]]:
    """The user's settings for each dataset."""
    asked: dict[str, list[str]] = {name: [] for name in ("", *paper.data)}
    for key, value in split_assignments(assignments).items():
        name, _, own = key.lower().partition(".")
        asked[name if name in paper.data else ""].append(f"{own if name in paper.data else key}={value}")
    return {name: parse_assignments(asked[""]) | parse_assignments(asked[name]) for name in paper.data}


def study_plan(
    paper: Paper, name: str, out: Path, changes: Mapping[str, object], seeds: int | None, full: bool
) -> Plan:
    """The study of one dataset, with a case for each variant that the claims compare on it."""
    study = paper.studies[name]
    own = flatten(study.full if full else study.small, f"the study {name}")
    variants = []
    for variant in paper.variants_of(name):
        settings = dict(paper.variants[variant])
        if clash := sorted(settings.keys() & changes.keys()):
            raise InputError(f"The claims compare values of {some(clash)}, so --set cannot. Use `discnn study`.")
        rate = study.rates.get(variant, study.rates.get(str(settings["method"])))
        if rate and not full and "lr" not in changes:
            settings["lr"] = rate
        if study.pretraining and "start" in settings:
            run = Case({"variant": str(settings["start"])}, {}).folder_name(SEED)
            settings["start"] = str(out.absolute() / study.pretraining / "runs" / run)
        variants.append({"name": variant, **settings})
    metrics = [row.metric or claim.metric for claim in paper.claims for row in claim.rows if row.study == name]
    fields = {"title": f"{paper.title}: {name}", "recipe": own.pop("recipe"), "set": own, "vary": {"variant": variants}}
    counts = {"seeds": study.seeds or paper.seeds, "more_seeds": study.more_seeds}
    plan = Plan.model_validate(fields | counts | {"metrics": list(dict.fromkeys(metrics))})
    plan = plan.changed(None, seeds, [f"{key}={value}" for key, value in changes.items()], [])
    for case in plan.cases():  # a bad setting is refused before anything is rendered
        resolve(plan.recipe, **case.settings)
    return plan


def _stand_in(paper: Paper, data: str, out: Path) -> Path:
    name = str(paper.data[data].stand_in)
    options: dict[str, Any] = paper.renders[name]
    return render(out / "renders" / name, **options).parent
