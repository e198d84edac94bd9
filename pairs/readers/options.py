"""What a user can say about how a source is to be read."""

from collections.abc import Sequence
from typing import NamedTuple

from pairs.readers.ilab import Part


class Options(NamedTuple):
    """``columns`` holds ``ours=theirs``, as in ``object=SKU``. ``turn`` is the degrees that each sequence covers.

    With ``lenient``, a mapping is ignored where a manifest lacks its column.
    """

    part: Part = Part()
    columns: Sequence[str] = ()
    lenient: bool = False
    turn: float | None = None
    video_frames: int = 72
