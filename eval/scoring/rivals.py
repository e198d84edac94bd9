"""Baselines for a run: the untrained backbone on the same images, and chance."""

from collections.abc import Mapping

import numpy as np
from sklearn.preprocessing import normalize

from discnn.data.feature_cache import cached_features
from discnn.data.samplers import fixed_sample
from discnn.metrics.intervals import Metric, bootstrap_mean
from discnn.metrics.retrieval import recall_metrics
from discnn.metrics.search import nearest_by_cosine
from discnn.models.pretrained import published_backbone
from eval.scoring.views import Views
from pairs.manifest import column, label_indices

_MOST_REFERENCES = 1000
# A score that has come less than this share of the way from chance to perfect is near chance.
_NEAR_CHANCE = 0.1
JUDGED = {
    "object_accuracy": "object accuracy",
    "category_accuracy": "category accuracy",
    "recall_at_1": "recall at 1",
    "recall_at_1_far": "recall from far views",
    "retrieval_map": "retrieval mAP",
    "orientation_within_20": "orientation within 20 degrees",
    "orientation_median_degrees": "orientation error",
    "viewpoint_error_degrees": "viewpoint error",
}


def untrained_metrics(views: Views) -> dict[str, Metric]:
    """Search by the untrained backbone's embeddings, and the category of the nearest training image."""
    model, data = views.model, views.data
    trained = fixed_sample(np.flatnonzero(data.rows("train")), _MOST_REFERENCES)
    rows = np.concatenate([views.rows, trained])
    if model.settings.network.freeze and model.settings.start is None:  # its features are in the cache
        embeddings = cached_features(model, data.store)[rows, : model.network.backbone_units]
    else:
        embeddings = published_backbone(model.settings, model.device).encode(data.store.images, rows).identity
    asked, known = np.split(normalize(embeddings), [len(views)])
    metrics = recall_metrics(asked, views.table)
    categories = [] if model.labels.are_objects else model.labels.categories
    truth, taught = np.split(label_indices(column(data.manifest, "category"), categories)[rows], [len(views)])
    if (scored := truth >= 0).any() and (taught >= 0).any():
        guess = taught[taught >= 0][nearest_by_cosine(asked, known[taught >= 0])]
        metrics["category_accuracy"] = bootstrap_mean((guess == truth)[scored], views.groups[scored])
    return {name: metric for name, metric in metrics.items() if name in JUDGED}


def shortfalls(ours: Mapping[str, Metric], untrained: Mapping[str, Metric], images: str) -> list[str]:
    """Sentences for the scores that are below the untrained model's, or near chance. ``images`` says on what."""
    below, blind = [], []
    for name, title in JUDGED.items():
        if name not in ours:
            continue
        is_error, own, rival = name.endswith("degrees"), ours[name], untrained.get(name)
        shown, perfect = ("{:.1f}°".format, 0) if is_error else ("{:.1%}".format, 1)
        if rival is not None and abs(own.value - perfect) > abs(rival.value - perfect):
            below.append(f"{title} {shown(own.value)} against {shown(rival.value)}")
        if own.chance is not None and abs(own.value - perfect) > (1 - _NEAR_CHANCE) * abs(own.chance - perfect):
            blind.append(f"{title} {shown(own.value)} where chance is {shown(own.chance)}")
    sentences = {
        f"On {images}, the untrained model does better than this run: {'; '.join(below)}.": below,
        f"On {images}, these scores are near chance: {'; '.join(blind)}.": blind,
    }
    return [sentence for sentence, found in sentences.items() if found]
