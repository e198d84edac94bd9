"""What a user can say about how a source is to be read."""

from collections.abc import Sequence
from typing import NamedTuple

from pairs.readers.ilab import Part


class Options(NamedTuple):
    """``columns`` holds ``ours=theirs``, as in ``object=SKU``. ``turn`` is the degrees that each sequence covers.

    With ``lenient``, a mapping is ignored where a manifest lacks its column. ``encoding`` is that of a CSV file. With
    ``is_catalogue``, a manifest's other columns are wanted as fields, and a row without a path is left out. With
    ``as_typed``, a manifest or a list keeps its order, and a manifest its own cells too (see ``manifest.TYPED``).
    With ``is_scenes``, a row with neither an object nor a box is a photograph that shows nothing.
    """

    part: Part = Part()
    columns: Sequence[str] = ()
    lenient: bool = False
    turn: float | None = None
    video_frames: int = 72
    encoding: str | None = None
    is_catalogue: bool = False
    as_typed: bool = False
    is_scenes: bool = False
