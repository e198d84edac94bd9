"""COIL-20 and COIL-100 (Nene, Nayar and Murase): 72 turntable steps of each object, and no categories."""

import re

from pairs.manifest import Source
from pairs.readers.listing import Listing

NAME = re.compile(r"(?P<object>obj\d+)__(?P<k>\d+)")
_STEP_DEGREES = 5


def recognises_20(listing: Listing) -> bool:
    return listing.mostly_named(NAME)


def recognises_100(listing: Listing) -> bool:
    """COIL-100 counts in degrees where COIL-20 counts in steps."""
    return recognises_20(listing) and all(
        int(match["k"]) % _STEP_DEGREES == 0 for match in map(NAME.fullmatch, listing.stems) if match
    )


def read_20(listing: Listing) -> Source:
    return _read(listing, "coil20", degrees_per_k=_STEP_DEGREES)


def read_100(listing: Listing) -> Source:
    return _read(listing, "coil100", degrees_per_k=1)


def _read(listing: Listing, name: str, degrees_per_k: int) -> Source:
    found, problems = listing.parse(NAME, "obj1__0.png")
    azimuth = found["k"].astype(int) * degrees_per_k
    table = found[["path", "object"]].assign(frame=azimuth // _STEP_DEGREES, azimuth=azimuth, elevation=0.0)
    return Source(name, table, "neighbours", problems)
