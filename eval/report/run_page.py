"""A run's ``report.html``."""

from collections.abc import Mapping

from discnn.losses import LOSSES
from discnn.models.model import Model
from discnn.run import Run
from eval.report import parts, plots
from eval.report.confusions import category_confusions, confusion_matrix, object_confusions
from eval.report.grid_section import grid_section
from eval.report.page import data_uri, write_page
from eval.report.synthetic_sheet import synthetic_sheet
from eval.scoring.activations import GridActivations
from eval.scoring.classification import answers
from eval.scoring.neighbours import SAME_POSE_DEGREES, examples
from eval.scoring.outcome import Outcome
from eval.scoring.scores import Scores
from pairs.manifest import SPLITS, column
from pairs.splits import is_held_out_in_blocks

_NEIGHBOURS = 5
_MOST_FILTERS = 128


def write_run_page(
    run: Run, outcome: Outcome, grid: GridActivations | None, metrics: Mapping[str, float], notes: list[str]
) -> None:
    scores, views = outcome.test, outcome.test.views
    model, manifest = views.model, views.data.manifest
    objects = column(manifest, "object")
    held_out = views.data.rows("test", "unseen")
    known_objects = bool(objects[held_out].dropna().isin(objects[views.data.rows("train")]).any())
    searched = ["identity"] if model.network.has_one_embedding else ["identity", "pose"]
    category = answers(views, "category")
    write_page(
        run.report,
        "run.html",
        name=run.name,
        settings=model.settings,
        labels=model.labels,
        steps=int(metrics.get("steps", 0)),
        metrics=metrics,
        notes=notes,
        comparison=_comparison(outcome),
        synthetic=synthetic_sheet(views.data, model.settings) if model.settings.made.made_views else None,
        losses=[
            (name, model.settings.loss.weight(name), value, LOSSES[name].description if name in LOSSES else "")
            for name, value in ((key[5:], value) for key, value in metrics.items() if key.startswith("loss_"))
        ],
        known_objects=known_objects,
        in_blocks=known_objects and is_held_out_in_blocks(manifest),
        test_images=int(held_out.sum()),
        test_objects=column(views.table, "object").nunique(),
        class_column=views.class_column,
        splits=[
            (name, rows.sum(), objects[rows].nunique()) for name in SPLITS if (rows := views.data.rows(name)).any()
        ],
        headlines=parts.headlines(scores),
        strips={
            kind: parts.strips(examples(views.gallery), views.gallery, _NEIGHBOURS, kind)
            for kind in searched
            if len(views) > 1 and not model.settings.made.made_views
        },
        same_pose_degrees=SAME_POSE_DEGREES,
        confusion=category and confusion_matrix(category, model.labels.categories),
        worst={
            "category": category_confusions(views, category) if category else [],
            "object": [] if model.settings.made.made_views else object_confusions(views),
        },
        distances=parts.distance_matrix(scores),
        by_angle=plots.recall_by_angle({run.name: scores}),
        probes=_probes(scores),
        one_embedding=len(searched) == 1,
        filters=_filters(model),
        grid=grid and grid_section(grid),
    )


def _comparison(outcome: Outcome) -> dict[str, object] | None:
    images, ours, untrained = outcome.comparison()
    rows = [
        (parts.headline(name, ours[name]), parts.headline(name, untrained[name]))
        for name in untrained
        if name in ours and name in parts.MEANINGS
    ]
    return {"images": images, "rows": rows} if rows else None


def _filters(model: Model) -> list[str]:
    filters = model.network.first_filters()
    if filters is None:
        return []
    return [data_uri(pixels) for pixels in (filters[:_MOST_FILTERS] * 255).byte().permute(0, 2, 3, 1).numpy()]


def _probes(scores: Scores) -> dict[str, list[parts.Headline]]:
    return {
        factor: [parts.headline("", scores.metrics[f"probe_{factor}_from_{kind}"]) for kind in ("identity", "pose")]
        for factor in ("category", "object", "pose")
        if f"probe_{factor}_chance" in scores.metrics
    }
