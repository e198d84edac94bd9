"""docs/retrieval.jpg: two runs answer the same queries, from views 60 degrees away or more on another background.

python benchmarks/picture.py RUN RUN2 docs/retrieval.jpg

The runs must share a seed and a rendered source. The queries are one random test image of each category.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from discnn.metrics.retrieval import FAR_DEGREES
from discnn.models.model import load_model
from discnn.run import Run
from eval.scoring.heldout import own_test_views
from eval.scoring.views import Views
from pairs.rotations import directions

NEIGHBOURS = 5


def nearest(views: Views, query: int) -> np.ndarray:
    facing, background = directions(views.table), views.table["background"].to_numpy()
    is_far = facing @ facing[query] <= np.cos(np.radians(FAR_DEGREES)) + 1e-6
    far = np.flatnonzero(is_far & (background != background[query]))
    return far[
        np.linalg.norm(views.embeddings.identity[far] - views.embeddings.identity[query], axis=1).argsort()[:NEIGHBOURS]
    ]


def main(first: str, second: str, out: str) -> None:
    sides = [own_test_views(Run.open(folder), load_model(folder)) for folder in (first, second)]
    table = sides[0].table
    queries = table.groupby("category").sample(1, random_state=0).index
    widths = [1, *2 * [0.25, *NEIGHBOURS * [1]]]
    figure, rows = plt.subplots(
        len(queries), len(widths), figsize=(sum(widths), len(queries) + 0.35), width_ratios=widths, layout="constrained"
    )
    for query, row in zip(queries, rows, strict=True):
        places = [query, *(place for views in sides for place in [None, *nearest(views, query)])]
        for column, (axes, place) in enumerate(zip(row, places, strict=True)):
            axes.set(xticks=[], yticks=[], visible=place is not None)
            if place is not None:
                axes.imshow(Image.open(table["path"][place]))
                is_right = sides[0].groups[place] == sides[0].groups[query]
                axes.spines[:].set(color="#444" if not column else "#0a9f4b" if is_right else "#d7301f", linewidth=3)
                if not is_right:
                    axes.text(
                        0.04, 0.96, "x", color="white", backgroundcolor="#d7301f", va="top", transform=axes.transAxes
                    )
    for column, title in {0: "query", 2 + NEIGHBOURS // 2: first, -1 - NEIGHBOURS // 2: second}.items():
        rows[0, column].set_title(Path(title).name)
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
