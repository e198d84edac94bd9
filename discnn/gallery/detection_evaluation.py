"""The scores that a gallery's detections earn on labelled scenes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from discnn.gallery import detection
from discnn.gallery.frames import GivenIntrinsics
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store


class DetectionEvaluation(dict[str, Any]):
    """The keys of ``evaluate --detect --json``."""


def evaluate(
    store: Store,
    recognizer: Recognizer,
    source: str | Path | pd.DataFrame,
    intrinsics: GivenIntrinsics,
    format: str | None,
    columns: Iterable[str],
) -> DetectionEvaluation:
    detection.check_trained(store)
    raise NotImplementedError
