"""What a paper claims, and which runs test each claim. Each paper is a TOML file in this folder."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from pairs.errors import unknown
from pairs.io.tables import read_toml

_FOLDER = Path(__file__).parent
PAPERS = sorted(path.stem for path in _FOLDER.glob("*.toml"))

# A variant's score, or the lead of one variant over another.
Side = str | tuple[str, str]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Dataset(_Table):
    """One of the paper's datasets, and the render that stands in for it. With none, its rows need ``--data``.

    ``metric`` replaces the claims' own on the dataset itself, and not on its stand-in.
    """

    name: str
    metric: str | None = None
    stand_in: str | None = None


class Study(_Table):
    """Runs on one dataset. ``small`` and ``full`` each hold a ``recipe`` and any settings.

    ``rates`` are the learning rates that validation objects chose for the small runs, by variant or else by method.
    A variant's ``start`` names a variant of the study ``pretraining``, whose run with the same seed it starts from.
    """

    data: str
    seeds: int | None = None
    more_seeds: dict[str, int] = {}
    small: dict[str, object]
    full: dict[str, object]
    rates: dict[str, float] = {}
    pretraining: str | None = None


class Row(_Table):
    """The gain of ``second`` over ``first``, and the ``paper``'s two figures. If it ``decides``, it tests the claim."""

    label: str
    study: str
    first: Side
    second: Side
    paper: tuple[float, float] | None = None
    metric: str | None = None
    decides: bool = False

    @property
    def variants(self) -> list[str]:
        return [name for side in (self.first, self.second) for name in ([side] if isinstance(side, str) else side)]


class Claim(_Table):
    """``least`` is the smallest gain, in points, that the claim can be said to promise."""

    title: str
    about: str
    metric: str
    columns: tuple[str, str]
    least: float
    rows: list[Row]


class Paper(_Table):
    title: str
    citation: str
    seeds: int
    renders: dict[str, dict[str, object]]
    data: dict[str, Dataset]
    studies: dict[str, Study]
    variants: dict[str, dict[str, object]]
    claims: list[Claim]

    def variants_of(self, study: str) -> list[str]:
        """Those that the claims compare in this study, in the order of the file."""
        used = {name for claim in self.claims for row in claim.rows if row.study == study for name in row.variants}
        return [name for name in self.variants if name in used]


def read_paper(name: str) -> Paper:
    if name.lower() not in PAPERS:
        raise unknown("paper", name, PAPERS)
    return Paper.model_validate(read_toml(_FOLDER / f"{name.lower()}.toml"))
