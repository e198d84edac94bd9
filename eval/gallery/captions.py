"""Short names that tell a page's photographs apart."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any


def distinct(addresses: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each path without the folders that all of them share, with its time or frame and its box if it has them."""
    paths = [Path(address["path"]).absolute().parts for address in addresses]
    shared = sum(
        1 for _ in takewhile(lambda names: len(set(names)) == 1, zip(*(one[:-1] for one in paths), strict=False))
    )
    return [
        Path(*parts[shared:]).as_posix() + _within(address) for parts, address in zip(paths, addresses, strict=True)
    ]


def _within(address: Mapping[str, Any]) -> str:
    moment = (
        f" at {address['time']:.2f} s"
        if "time" in address
        else f" frame {address['frame']}"
        if "frame" in address
        else ""
    )
    return moment + (" box " + " ".join(map(str, address["box"])) if "box" in address else "")
