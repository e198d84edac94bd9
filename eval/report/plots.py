"""Plots, in one style."""

import base64
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discnn.metrics.retrieval import ANGLE_BANDS
from eval.scoring.scores import Scores

_STYLE: dict = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def new_axes() -> Iterator[Axes]:
    """Users' labels stay text here: a dollar sign starts no formula."""
    with matplotlib.rc_context(_STYLE):
        axes = Figure(figsize=(5.6, 3.6), dpi=150, layout="constrained").subplots()
        axes.grid(axis="y", alpha=0.3)
        yield axes


def as_uri(axes: Axes) -> str:
    buffer = io.BytesIO()
    axes.figure.figure.savefig(buffer, format="png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def recall_by_angle(runs: Mapping[str, Scores]) -> str | None:
    """Recall at 1 when the gallery holds only views in one band of angles from the query."""
    bands = {name: band for name, band in ANGLE_BANDS.items() if all(name in run.metrics for run in runs.values())}
    if len(bands) < 2:
        return None
    with new_axes() as axes:
        x, lines = [sum(band) / 2 for band in bands.values()], []
        for scores in runs.values():
            figures = [scores.metrics[name] for name in bands]
            lines += axes.plot(x, [figure.value for figure in figures], "o-")
            low, high = zip(*(figure.interval or (figure.value,) * 2 for figure in figures), strict=True)
            axes.fill_between(x, low, high, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
        lines += axes.plot(x, [figure.chance or 0 for figure in figures], "--", color="grey")
        axes.legend(lines, [*runs, "chance"], fontsize=8)
        axes.set(xlabel="Degrees between query and gallery views", ylabel="Recall at 1", xlim=(0, 180), ylim=(0, 1.02))
        axes.set_xticks(range(0, 181, 30))
        return as_uri(axes)
