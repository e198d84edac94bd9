"""The part of a run's report that shows the category-pose grid and the neurons."""

from collections.abc import Callable

import numpy as np

from eval.metrics.neurons import scale_grids, score_neurons
from eval.report import parts
from eval.report.page import thumbnail
from eval.scoring.activations import GridActivations
from pairs.manifest import column

_MOST_PICTURED_CELLS = 600
_NEURONS_OF_A_KIND = 6


def grid_section(activations: GridActivations) -> dict[str, object]:
    manifest, shown = activations.data.manifest, activations.example.size <= _MOST_PICTURED_CELLS
    kind = column(manifest, "cell").fillna("seen")

    def table(content: Callable[[int, tuple[int, int]], object]) -> list[list[tuple[str, object]]]:
        return [
            [("empty", None) if row < 0 else (kind.iloc[row], content(row, (i, j))) for j, row in enumerate(line)]
            for i, line in enumerate(activations.example)
        ]

    def shares(values: np.ndarray) -> list[list[tuple[str, object]]]:
        return table(lambda _, cell: None if np.isnan(values[cell]) else round(float(values[cell]), 2))

    return {
        "categories": activations.categories,
        "poses": activations.poses,
        "pictures": table(lambda row, _: thumbnail(activations.data.store.images[row])) if shown else None,
        "accuracy": {head: shares(values) for head, values in activations.accuracy.items() if shown},
        "neurons": _most_specialized(activations),
        "layers": [(*key, len(grids), score_neurons(grids).summary()) for key, grids in activations.grids.items()],
    }


def _most_specialized(activations: GridActivations) -> dict[str, list[tuple[str, float, str]]]:
    """For each kind of neuron: a name, its specialization and a picture of its grid."""
    branches = activations.last_layer()
    labels = [f"{branch} {number}" for branch, grids in branches.items() for number in range(len(grids))]
    grids = np.concatenate(list(branches.values()))
    scores, scaled = score_neurons(grids), scale_grids(grids)
    ranked = np.argsort(-scores.specialization, kind="stable")
    return {
        kind: [
            (labels[n], scores.specialization[n], parts.shaded(scaled[n]))
            for n in ranked[chosen[ranked]][:_NEURONS_OF_A_KIND]
        ]
        for kind, chosen in (("category", scores.is_category), ("pose", scores.is_pose))
    }
