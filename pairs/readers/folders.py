"""Images and videos whose folders say what they show, with or without ``train/``, ``val/`` and ``test/`` on top."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import pandas as pd

from pairs.errors import InputError, some
from pairs.manifest import SPLIT_NAMES, Source, normalise, number_frames
from pairs.media import is_video
from pairs.readers import words
from pairs.readers.listing import Listing

FRAME_SCHEME = "gaps:1,2,4"
_VOTES_A_VIDEO = 20
_LEVELS = {
    "folders": ("category", "object", "sequence"),
    "objects": ("object", "sequence"),
    "classes": ("category",),
}


def read_any(listing: Listing) -> Source:
    """Choose among the layouts by how deep the images lie. A video counts as a folder of its frames."""
    if Path(listing.root, "render.json").exists() and not Path(listing.root, "manifest.csv").exists():
        raise InputError(f"{listing.root} holds an unfinished render. Repeat its `discnn render` command to finish it.")
    folders, split = _folders(listing)
    depth, filmed = _usual_depth(listing, folders), not listing.videos.empty
    if depth == 0:
        return read_images(listing)
    if depth == 1 and split is not None and not filmed:
        return read(listing, "classes")
    if depth == 2 and not filmed and all(map(words.is_take, folders.str[1].dropna().unique())):
        return read(listing, "objects" if split is None else "classes")  # milk/images/ or milk/front/
    source = read(listing, "objects" if depth == 1 else "folders")
    notes = {
        (1, False): "Each folder is taken as one object. If each is a class of many objects, pass --format classes.",
        (2, True): "Each folder is taken as a category, and each video as one object. If each folder is one object, "
        "filmed several times, pass --format objects.",
    }
    return source.with_rows(source.manifest, *([notes[depth, filmed]] if (depth, filmed) in notes else []))


def read_all(listing: Listing) -> Source:
    """Every image, with its folders as labels where they follow a layout."""
    try:
        labelled = read_any(listing)
    except InputError:
        return read_images(listing)
    return Source(labelled.format, read_images(listing).manifest.merge(labelled.manifest, on="path", how="left"))


def read_images(listing: Listing) -> Source:
    return Source("images", pd.DataFrame({"path": listing.media}))


def read(listing: Listing, layout: str) -> Source:
    levels = _LEVELS[layout]
    folders, split = _folders(listing)
    depth = _usual_depth(listing, folders)
    needed = levels[: levels.index("object") + 1] if "object" in levels else levels
    if depth < len(needed) or (depth > len(levels) and layout != "classes"):
        raise InputError(
            f"Expected {'/'.join(needed)}/image below {listing.root}, but most images lie {depth} folders "
            "deep. Name the folder that holds that layout, or list the images in a CSV manifest."
        )
    filmed = listing.media.map(is_video)
    # An object that was filmed twice has a folder, and one that was filmed once may do without.
    fits = (folders.map(len) == depth) | (filmed & folders.map(len).between(len(needed), len(levels)))
    fits = folders.map(len) >= 1 + filmed if layout == "classes" else fits
    table = pd.DataFrame({"path": listing.media, "split": split})[fits]
    for place, level in enumerate(levels[:depth]):
        table[level] = folders[fits].str[place]
    problems = []
    if not fits.all():
        problems.append(f"Left out, because not in {'/'.join(levels[:depth])}/: {some(listing.media[~fits])}.")
    if "object" not in table:
        return Source(layout, table, None, problems)
    return Source(layout, number_frames(normalise(table)), FRAME_SCHEME, problems)


def _folders(listing: Listing) -> tuple[pd.Series, pd.Series | None]:
    """Each file's folders below the root, a video's name among them, and its split if the top folders are splits."""
    start = len(listing.root.rstrip("/")) + 1
    folders = listing.media.map(lambda path: path[start:].split("/")[:-1])
    outer = folders.str[0].dropna().unique()
    if len(outer) == 1 and words.is_container(outer[0]) and folders.map(len).min() > 1:  # images/milk/
        folders = folders.str[1:]
    top = folders.map(lambda parts: parts[0] if parts else "")
    folders += listing.media.map(lambda path: [PurePosixPath(path).stem] if is_video(path) else [])
    if not (splits := split_folders(top.unique())):
        return folders, None
    split = top.map(splits).astype(object)
    return pd.Series([parts[1:] if name in splits else [] for parts, name in zip(folders, top, strict=True)]), split


def split_folders(names: Iterable[str]) -> dict[str, str]:
    """The split of each folder in a set such as ``train`` and ``val``, or ``seg_train`` and ``seg_test``.

    A lone ``train`` may be a category of railway trains, and ``toy_train`` does not go with ``test_tube``.
    """
    sets: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        parts = re.split(r"[\W_]+", name.lower())
        if said := [word for word in parts if word in SPLIT_NAMES]:
            sets[tuple(word for word in parts if word != said[0])][name] = SPLIT_NAMES[said[0]]
    return next((found for found in sets.values() if {"train"} < set(found.values())), {})


def _usual_depth(listing: Listing, folders: pd.Series) -> int:
    """The commonest folder depth. A video counts as many files, so that a few stills beside it do not decide."""
    votes = listing.media.map(lambda path: _VOTES_A_VIDEO if is_video(path) else 1)
    return int(votes.groupby(folders.map(len)).sum().idxmax())
