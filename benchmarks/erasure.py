"""How well pose is read from runs' identity embeddings by a probe fitted on held-out objects, in four folds.

python benchmarks/erasure.py RUN ...

A report's probe is fitted on the training images, where ``erase_pose`` leaves it nothing to find by construction.
"""

import sys

import numpy as np

from discnn.models.model import load_model
from discnn.run import Run
from eval.metrics.probes import probe
from eval.scoring.heldout import own_test_views
from pairs.manifest import label_indices
from pairs.poses import with_poses

for folder in sys.argv[1:]:
    views = own_test_views(Run.open(folder), load_model(folder))
    embeddings, poses = views.embeddings.identity, label_indices(with_poses(views.table, None)["pose"])
    folds = [views.groups % 4 == fold for fold in range(4)]
    right = np.concatenate([probe(embeddings[~out], poses[~out], embeddings[out]) == poses[out] for out in folds])
    print(f"{folder}: {100 * right.mean():.1f}, where chance is {100 * np.bincount(poses).max() / len(poses):.1f}")
