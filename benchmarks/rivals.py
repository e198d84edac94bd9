"""Search with no training, on the test objects that `discnn train --seed N` holds out.

python benchmarks/rivals.py ETH80 [--seeds 5] > rivals.csv

The rivals are a colour histogram, with its bins chosen on the training objects, and untrained DINOv2-small.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from discnn.data.dataset import load_data
from discnn.devices import choose_precision
from discnn.metrics.retrieval import recall_metrics
from discnn.models.backbones import with_own_preprocessing
from discnn.models.inputs import as_tensor
from discnn.recipes import resolve
from discnn.training.trainer import new_model

SCORES = ("recall_at_1", "recall_at_1_far", "retrieval_map")
BINS = (4, 8, 16)


def histograms(images: np.ndarray, bins: int) -> np.ndarray:
    """Square roots of joint RGB histograms, so that Euclidean distance is Hellinger's."""
    cells = (images.reshape(len(images), -1, 3) // (256 // bins)) @ [bins**2, bins, 1]
    return np.sqrt([np.bincount(row, minlength=bins**3) / len(row) for row in cells]).astype(np.float32)


def search(embeddings: np.ndarray, manifest: pd.DataFrame, split: str) -> dict[str, float]:
    rows = (manifest["split"] == split).to_numpy()
    found = recall_metrics(embeddings[rows], manifest[rows].reset_index(drop=True))
    return {name: found[name].value for name in SCORES}


def class_tokens(source: str, rows: np.ndarray) -> np.ndarray:
    """DINOv2's own embedding of some rows, at unit length. The other rows are zero."""
    data, settings = load_data(source, with_own_preprocessing(resolve("pretrained", quarters=False)))
    model = new_model(data, settings)
    tokens = np.zeros((len(data.manifest), model.network.feature_count), np.float32)
    native = choose_precision("auto", model.device, settings.data.size) == "bf16"
    with torch.no_grad(), torch.autocast(model.device.type, torch.bfloat16, enabled=native):
        for part in np.array_split(rows, len(rows) // 8):
            features = model.network.eval().features(as_tensor(data.store.images[part]).to(model.device))
            tokens[part] = torch.nn.functional.normalize(features.float()).cpu()
    return tokens


def rivals(source: str, seeds: int) -> Iterator[dict[str, object]]:
    splits = [load_data(source, resolve("quick", seed=seed))[0] for seed in range(seeds)]
    colours = {bins: histograms(splits[0].store.images, bins) for bins in BINS}
    tokens = class_tokens(source, np.flatnonzero(np.any([data.rows("test") for data in splits], axis=0)))
    for seed, data in enumerate(splits):
        on_training = {bins: search(colours[bins], data.manifest, "train")["recall_at_1_far"] for bins in BINS}
        bins = max(BINS, key=on_training.__getitem__)
        yield {"rival": "colour histogram", "seed": seed, "bins": bins, **search(colours[bins], data.manifest, "test")}
        yield {"rival": "untrained DINOv2", "seed": seed, **search(tokens, data.manifest, "test")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print(pd.DataFrame(rivals(options.source, options.seeds)).round(4).to_csv(index=False), end="")
