"""What a finished run achieved: on its test images, on validation, and beside the untrained model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from discnn.data.dataset import Data
from discnn.metrics.intervals import Metric
from discnn.metrics.retrieval import ANGLE_BANDS
from discnn.models.model import Model
from discnn.models.pretrained import published_backbone
from eval.scoring.known_objects import KnownObjects
from eval.scoring.rivals import shortfalls, untrained_metrics
from eval.scoring.scores import Scores, score, validation_views
from eval.scoring.views import Views
from pairs.errors import InputError
from pairs.io.progress import warn

Metrics = dict[str, Metric]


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


def outcome_of(views: Views) -> Outcome:
    """``views`` are the run's held-out images."""
    if views.model.settings.made.made_views:
        return _on_known_objects(views.model, views.data)
    test, validation = score(views, probes=True), validation_views(views.model, views.data)
    ours = {name: metric for name, metric in score(validation).metrics.items() if name not in ANGLE_BANDS}
    prefix, judged = ("val_", validation) if ours else ("", test.views)
    untrained = {}
    if views.model.network.is_pretrained and len(judged):
        with _if_available():
            untrained[prefix] = untrained_metrics(judged)
    return Outcome(test, ours, untrained)


def _on_known_objects(model: Model, data: Data) -> Outcome:
    known = KnownObjects(data, model.settings)
    queries = {"val_": known.validation} | ({"": found} if (found := known.photographs("test")) else {})
    ours, untrained = dict(zip(queries, known.score(model, *queries.values(), probes=True), strict=True)), {}
    if model.network.is_pretrained:
        with _if_available():
            published = published_backbone(model.settings, model.device)
            untrained = dict(zip(queries, known.score(published, *queries.values(), probes=True), strict=True))
    return Outcome(Scores(Views.of(model, data, "test"), ours.get("", {})), ours["val_"], untrained)


@contextmanager
def _if_available() -> Iterator[None]:
    """A run that is resumed or fine-tuned with no connection may lack the published weights."""
    try:
        yield
    except InputError as error:
        warn(f"The untrained model is not scored. {error}")
