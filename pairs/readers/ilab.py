"""iLab-20M and iLab-2M (Borji, Izadi and Itti): toy vehicles on a turntable."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pairs.errors import InputError
from pairs.manifest import Source, column
from pairs.readers.listing import Listing

NAME = re.compile(
    r"(?P<category>[a-z0-9]+)-i(?P<instance>\d{4})-b(?P<background>\d{4})"
    r"-c(?P<camera>\d\d)-r(?P<rotation>\d\d)-l(?P<light>\d)-f(?P<focus>\d)(?:-crop\d+x\d+)?"
)
_FACTORS = re.compile(r"-i\d{4}-b(\d{4})-c\d\d-r\d\d-l(\d)-f(\d)")
# iLab-2M numbers the augmented copies of instance n as n + 200, n + 400 and so on.
_COPY_STRIDE = 200


def recognises(listing: Listing) -> bool:
    return listing.mostly_named(NAME)


def read(listing: Listing) -> Source:
    found, problems = listing.parse(NAME, "car-i0001-b0007-c00-r00-l0-f1.png")
    found = found[found["category"] != "calib"]
    physical = (found["instance"].astype(int) % _COPY_STRIDE).map("{:04d}".format)
    table = found[["path", "category"]].assign(
        object=found["category"] + "-i" + physical.astype(object),
        sequence=found["stem"].str.replace(r"-c\d\d-r\d\d(-l\d-f\d).*", r"\1", regex=True),
        **{name: found[name].astype(int) for name in ("camera", "rotation", "background", "light", "focus")},
    )
    return Source("ilab", table, "ilab-18", problems)


class Part(NamedTuple):
    """A recipe's part of iLab."""

    categories: Sequence[str] = ()
    light: int | None = None
    focus: int | None = None
    first_background: int = 0

    def may_hold(self, path: str) -> bool:
        """False only for an iLab name outside the part. It runs on all 22 million names, so it must be fast."""
        factors = _FACTORS.search(path, path.rfind("/") + 1)
        if factors is None:
            return True
        background, light, focus = map(int, factors.groups())
        if background < self.first_background or self.light not in (None, light) or self.focus not in (None, focus):
            return False
        return not self.categories or path.endswith(tuple(self.categories), 0, factors.start())

    def of(self, source: Source) -> Source:
        """This part of a source. One without iLab's factors, from file names or a CSV file, is returned whole."""
        manifest, focus = source.manifest, self.focus
        if self == Part() or not {"background", "light", "focus"} <= set(manifest):
            return source
        notes = []
        if focus is not None and manifest["focus"].nunique() == 1 and manifest["focus"].max() != focus:
            notes.append(f"The recipe asks for focus f{focus}; using f{manifest['focus'].max()}, the only one here.")
            focus = None
        keep = manifest["background"] >= self.first_background
        if self.categories:
            keep &= column(manifest, "category").isin(self.categories)
        for name, wanted in (("light", self.light), ("focus", focus)):
            if wanted is not None:
                keep &= manifest[name] == wanted
        if not keep.any():
            raise InputError(
                "No image is in the recipe's part of iLab. Widen it with --set ilab_categories=..., "
                "ilab_light=..., ilab_focus=... or ilab_first_background=..."
            )
        return source.with_rows(manifest[keep], *notes)
