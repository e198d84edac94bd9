"""ETH-80 (Leibe and Schiele): 41 views of each object, spread over the upper half of a sphere."""

import re

import pandas as pd

from pairs.manifest import Source
from pairs.readers.listing import Listing

NAME = re.compile(r"(?P<category>[a-z]+)(?P<number>\d+)-(?P<polar>0\d\d)-(?P<azimuth>[0-3]\d\d)(?P<map>-map)?")
_CATEGORIES = "apple|car|cow|cup|dog|horse|pear|tomato"


def recognises(listing: Listing) -> bool:
    """By its own categories, since a shop's sku101-001-002.jpg has the same form."""
    return listing.mostly_named(re.compile(NAME.pattern.replace("[a-z]+", _CATEGORIES)))


def read(listing: Listing) -> Source:
    found, problems = listing.parse(NAME, "car1-090-022.png")
    views, maps = found[found["map"].isna()], found[found["map"].notna()]
    table = views[["path", "category"]].assign(
        object=views["category"] + views["number"],
        azimuth=_degrees(views["azimuth"]),
        elevation=90 - _degrees(views["polar"]),
        mask=(views["stem"] + "-map").map(maps.set_index("stem")["path"]),
    )
    return Source("eth80", table, "neighbours", problems)


def _degrees(written: pd.Series) -> pd.Series:
    """Names round odd multiples of 22.5 degrees to whole numbers: 022, 068, 112 ..."""
    degrees = written.astype(float)
    exact = (degrees / 22.5).round() * 22.5
    return degrees.mask((degrees - exact).abs() == 0.5, exact)


def grid_subset(manifest: pd.DataFrame) -> pd.DataFrame:
    """The level ring of views, without the apples, pears and tomatoes, which look alike from every side."""
    keep = (manifest["elevation"] == 0) & ~manifest["category"].isin(["apple", "pear", "tomato"])
    return manifest[keep].reset_index(drop=True)
