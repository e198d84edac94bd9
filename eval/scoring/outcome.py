"""What a finished run achieved: on its test images, on validation, and beside the untrained model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from discnn.data.dataset import Data
from discnn.data.samplers import fixed_sample
from discnn.metrics.intervals import Metric
from discnn.metrics.retrieval import ANGLE_BANDS
from discnn.models.model import Model
from discnn.models.pretrained import published_backbone
from eval.scoring.known_objects import KnownObjects
from eval.scoring.rivals import shortfalls, untrained_metrics
from eval.scoring.scores import Scores, score
from eval.scoring.views import Views
from pairs.errors import InputError
from pairs.io.progress import warn

Metrics = dict[str, Metric]
_MOST_FOR_VALIDATION = 4096


@dataclass(frozen=True)
class Outcome:
    """``untrained`` holds the untrained model's metrics under ``"val_"``, and under ``""`` those on the test images."""

    test: Scores
    validation: Metrics
    untrained: dict[str, Metrics]

    def values(self) -> dict[str, float]:
        """The entries of ``metrics.json``."""
        parts = {"": self.test.metrics, "val_": self.validation}
        parts |= {f"untrained_{prefix}": metrics for prefix, metrics in self.untrained.items()}
        return {prefix + name: metric.value for prefix, part in parts.items() for name, metric in part.items()}

    def comparison(self) -> tuple[str, Metrics, Metrics]:
        """The images that the run is judged on, its metrics there, and the untrained model's."""
        if not self.validation:
            return "the test images", self.test.metrics, self.untrained.get("", {})
        images = "the validation images" if self.test.views.data.rows("val").any() else "fresh synthetic views"
        return images, self.validation, self.untrained.get("val_", {})

    def warnings(self) -> list[str]:
        images, ours, untrained = self.comparison()
        return shortfalls(ours, untrained, images)


def validate(model: Model, data: Data) -> dict[str, float]:
    """The scores that TensorBoard shows at each checkpoint."""
    if model.settings.made.made_views:
        known = KnownObjects(data, model.settings)
        metrics = known.score(model, known.validation)[0]
    else:
        metrics = _validation(model, data)[1]
    return {name: metric.value for name, metric in metrics.items()}


def outcome_of(views: Views) -> Outcome:
    """``views`` are the run's held-out images."""
    model, data = views.model, views.data
    if model.settings.made.made_views:
        return _on_known_objects(model, data)
    test, (validation, ours) = score(views, probes=True), _validation(model, data)
    prefix, judged = ("val_", validation) if ours else ("", test.views)
    return Outcome(
        test, ours, _if_pretrained(model, lambda: {prefix: untrained_metrics(judged)} if len(judged) else {})
    )


def _validation(model: Model, data: Data) -> tuple[Views, Metrics]:
    """The validation images, or a fixed sample of them if there are many, and their scores."""
    views = Views(model, data, fixed_sample(np.flatnonzero(data.rows("val")), _MOST_FOR_VALIDATION))
    return views, {name: metric for name, metric in score(views).metrics.items() if name not in ANGLE_BANDS}


def _on_known_objects(model: Model, data: Data) -> Outcome:
    known = KnownObjects(data, model.settings)
    queries = {"val_": known.validation} | ({"": found} if (found := known.photographs("test")) else {})

    def scores(encoder: Model) -> dict[str, Metrics]:
        return dict(zip(queries, known.score(encoder, *queries.values(), probes=True), strict=True))

    ours = scores(model)
    untrained = _if_pretrained(model, lambda: scores(published_backbone(model.settings, model.device)))
    return Outcome(Scores(Views.of(model, data, "test"), ours.get("", {})), ours["val_"], untrained)


def _if_pretrained(model: Model, untrained: Callable[[], dict[str, Metrics]]) -> dict[str, Metrics]:
    """The untrained backbone's scores. A run that is resumed or fine-tuned with no connection may lack its weights."""
    try:
        return untrained() if model.network.is_pretrained else {}
    except InputError as error:
        warn(f"The untrained model is not scored. {error}")
        return {}
