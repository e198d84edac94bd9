"""Viewpoint error by category, on the test objects of some frozen runs. An apple has no front, so one mean hides much.

python benchmarks/viewpoint.py SOURCE RUN ... > viewpoint.csv

The rival needs no training. It averages the directions of the training images with the nearest frozen features, as many
as suit the validation objects.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsRegressor

from discnn.data.dataset import load_data
from discnn.data.feature_cache import cached_features
from discnn.metrics.recognition import direction_errors
from discnn.models.model import load_model
from discnn.run import Run
from pairs.rotations import directions

NEIGHBOURS = (1, 3, 10, 30)


def errors(source: str, folder: str) -> Iterator[dict[str, object]]:
    model, (data, settings) = load_model(folder), load_data(source, Run.open(folder).read_settings())
    features, truth = np.asarray(cached_features(model, data.store), np.float32), directions(data.manifest)
    train, val, test = map(data.rows, ("train", "val", "test"))
    rivals = [KNeighborsRegressor(count, metric="cosine").fit(features[train], truth[train]) for count in NEIGHBOURS]
    rival = min(rivals, key=lambda one: direction_errors(one.predict(features[val]), truth[val]).mean())
    answers = {
        "head": model.logits("viewpoint", model.encode(features[test]).pose),
        "nearest views": rival.predict(features[test]),
    }
    for name, found in answers.items():
        degrees = pd.Series(direction_errors(found, truth[test])).groupby(data.manifest["category"][test].to_numpy())
        yield {"answer": name, "quarters": settings.network.quarters, "seed": settings.seed, **degrees.mean()}


if __name__ == "__main__":
    rows = [row for folder in sys.argv[2:] for row in errors(sys.argv[1], folder)]
    print(pd.DataFrame(rows).round(2).to_csv(index=False), end="")
