"""The page that ``retrieve`` writes: one run, or two side by side as in Figure 3 of the disCNN paper."""

from dataclasses import dataclass
from pathlib import Path

from eval.report import parts
from eval.report.page import write_page
from eval.scores import Scores
from eval.search import SAME_POSE_DEGREES
from eval.views import Views


@dataclass(frozen=True)
class Side:
    name: str
    queries: Views
    gallery: Views
    scores: Scores | None


def write_retrieval_page(target: Path, sides: list[Side], k: int) -> None:
    shown = [
        {
            "name": side.name,
            "method": side.gallery.model.settings.method,
            "headlines": parts.headlines(side.scores) if side.scores else {},
            "distances": side.scores and parts.distance_matrix(side.scores),
            "strips": {code: parts.strips(side.queries, side.gallery, k, code) for code in ("identity", "pose")},
        }
        for side in sides
    ]
    write_page(
        target,
        "retrieval.html",
        sides=shown,
        meanings=parts.MEANINGS,
        gallery_images=len(sides[0].gallery),
        class_column=sides[0].gallery.class_column,
        same_pose_degrees=SAME_POSE_DEGREES,
    )
