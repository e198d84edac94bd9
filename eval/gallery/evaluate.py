"""``discnn evaluate GALLERY PHOTOS``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from discnn.gallery.api import Gallery
from discnn.gallery.sources import read_labelled
from eval.gallery import scores
from eval.gallery.evaluation_page import write_evaluation_page
from pairs.io.files import check_output


def evaluate(
    gallery: Gallery,
    photographs: str | Path | pd.DataFrame,
    page: Path | None = None,
    *,
    format: str | None = None,
    columns: Iterable[str] = (),
) -> dict[str, Any]:
    """Score a gallery on labelled photographs. The gallery does not change.

    Args:
        gallery: what to score.
        photographs: ``object/*.jpg``, or a manifest. Those of objects that are not in the gallery should be refused.
        page: an HTML file to write, which shows what goes wrong.
        format: the format of ``photographs``, if it is not to be recognised.
        columns: a manifest's own names for columns, such as ``["object=SKU"]``.

    Example::

        evaluate(discnn.Gallery("shop"), "photos/")["object_accuracy"]
    """
    if page:
        check_output(page, ".html", mark=b"<title>Gallery: ")
    answers = scores.without_views(scores.ask(gallery, read_labelled(photographs, format=format, columns=columns)))
    metrics = scores.gallery_metrics(answers)
    if page:
        source = "PHOTOS" if isinstance(photographs, pd.DataFrame) else str(Path(photographs).absolute())
        write_evaluation_page(page, gallery, answers, metrics, source)
    return scores.summary(answers, metrics)
