"""The page that ``retrieve`` writes: one run, or two side by side as in Figure 3 of the disCNN paper."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from discnn.config.settings import Settings
from discnn.models.inference import EmbeddedImages
from eval.report import parts, plots
from eval.report.page import write_page
from eval.scoring.neighbours import SAME_POSE_DEGREES
from eval.scoring.scores import Scores


@dataclass(frozen=True)
class Side:
    name: str
    settings: Settings
    queries: EmbeddedImages
    gallery: EmbeddedImages
    scores: Scores | None


def write_retrieval_page(target: Path, sides: list[Side], k: int, most_queries: int) -> None:
    asked = len(sides[0].queries.table)
    first = np.arange(min(asked, most_queries))
    shown = [
        {
            "name": side.name,
            "method": side.settings.method,
            "headlines": parts.headlines(side.scores) if side.scores else {},
            "distances": side.scores and parts.distance_matrix(side.scores),
            "strips": {
                kind: parts.strips(side.queries.take(first), side.gallery, k, kind) for kind in ("identity", "pose")
            },
        }
        for side in sides
    ]
    scored = {side.name: side.scores for side in sides if side.scores}
    write_page(
        target,
        "retrieval.html",
        sides=shown,
        meanings=parts.MEANINGS,
        gallery_images=len(sides[0].gallery.table),
        queries_left_off=asked - len(first),
        class_column=sides[0].scores and sides[0].scores.views.class_column,
        same_pose_degrees=SAME_POSE_DEGREES,
        by_angle=plots.recall_by_angle(scored) if scored else None,
    )
