"""The gallery's half of the command ``evaluate``."""

from pathlib import Path
from typing import Any

from eval.commands.gallery import open_gallery
from eval.commands.output import for_people, show
from pairs.errors import InputError


def evaluate_gallery(gallery: Path, photos: Path | None, out: Path | None, as_json: bool, **options: Any) -> None:
    """``options`` are those of ``Gallery.evaluate``."""
    if photos is None:
        raise InputError(f"A gallery is scored on labelled photographs: discnn evaluate {gallery} PHOTOS")
    opened = open_gallery(gallery)
    if out is None:
        scores: dict[str, Any] = opened.evaluate(photos, **options)
    else:
        from eval.gallery import detection_evaluation_page, evaluation_page

        page = detection_evaluation_page if options["detect"] else evaluation_page
        scores = page.evaluate_with_page(opened, photos, out, **options)
    if not as_json:
        for key, (low, high) in scores["intervals"].items():
            scores[key] = f"{scores[key]:.4f}  (95%: {low:.4f} to {high:.4f})"
        scores = for_people(scores | {"intervals": None, "calibrations": None, "page": out})
    show(scores, as_json)
