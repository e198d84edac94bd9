"""A source as a gallery needs it: every image, video frame and mesh, each with the object that it shows."""

import os
import posixpath
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pairs.errors import InputError, some
from pairs.manifest import Source, column, normalise
from pairs.media import IMAGE_SUFFIXES, MESH_SUFFIXES, is_image, is_mesh, is_unread, is_video
from pairs.readers import (
    FOLDER_FORMATS,
    TABLE_READERS,
    check_options,
    is_plain_folder,
    read_images,
    read_listing,
    source_path,
    words,
)
from pairs.readers.companions import find_meshes, without_textures
from pairs.readers.listing import Listing
from pairs.readers.naming import Label, Namer
from pairs.readers.options import Options

_CAPTURES = ("nerf", "colmap")


def read_objects(
    source: str | Path,
    format: str | None = None,
    options: Options | None = None,
    *,
    object: str | None = None,
    meshes: bool = False,
) -> Source:
    """List a source with the ``object`` and ``category`` of each row.

    Where a name was worked out from a path, ``named_after`` is the folder or file that gave it.

    Args:
        source: An image, a video, a mesh, a folder of these, a list of paths or a manifest.
        format: As for ``read_source``. With ``images``, each file is an object.
        options: Column names, and how many frames a video gives.
        object: One name for every row.
        meshes: Give each mesh a row too.
    """
    check_options(format, options := options or Options())
    path = source_path(source)
    found, mesh_files = _views_and_meshes(path, format, options, meshes)
    table = pd.concat([found.manifest, pd.DataFrame({"path": mesh_files}, dtype="object")], ignore_index=True)
    table = table.assign(**{name: column(table, name).astype("object") for name in ("object", "category")})
    # A manifest, a dataset, a capture and a layout that was asked for name their own views.
    is_plain = found.format in FOLDER_FORMATS and format in (None, "images", "videos")
    if object is not None:
        table = table.assign(object=object, category=None)
    elif (chosen := table["path"].isin(mesh_files) | is_plain).any():
        files = table["path"][chosen]
        namer = Namer(files, _root(path, files), path)
        labels = namer.by_file() if format == "images" else namer.by_path()
        labels |= {file: Label(Path(file).stem, None, Path(file)) for file in mesh_files if _is_bop_model(file)}
        table.loc[chosen, ["object", "category"]] = [labels[file][:2] for file in files]
        if format is None:
            table["named_after"] = files.map(lambda file: labels[file].named_after.as_posix())
        table = table.drop(columns="sequence", errors="ignore")
        found = found.with_rows(table, *namer.problems)
    if format == "classes" and object is None:
        table = table.assign(object=table["object"].fillna(table["category"]), category=None)
    table, problems = _one_mesh_each(normalise(table))
    return found.with_rows(table, *problems)


def _views_and_meshes(path: Path, format: str | None, options: Options, meshes: bool) -> tuple[Source, list[str]]:
    nothing = Source("images", pd.DataFrame({"path": []}, dtype=object))
    if path.is_dir():
        listing = Listing.of(path)
    elif is_image(path.name):
        masks = (path.with_name(f"{path.stem}_mask{suffix}") for suffix in IMAGE_SUFFIXES)
        listing = Listing(path, path.parent.as_posix(), [one.as_posix() for one in (path, *filter(Path.exists, masks))])
    else:
        listing = Listing(path, path.parent.as_posix(), [path.as_posix()])
    mesh_files, problems = find_meshes(listing) if meshes else ([], [])
    is_listed = is_plain_folder(path) if path.is_dir() else is_image(path.name) or mesh_files or problems
    if not is_listed or format in ("manifest", *TABLE_READERS) or options.columns or options.encoding:
        found = read_images(path, format, options)
    elif (mesh_files or problems) and (bare := without_textures(listing))[0].media.empty:
        if not mesh_files:
            raise InputError(f"{path} holds no image, video or mesh that can be used. {' '.join(problems)}")
        unread = list(filter(is_unread, bare[0].files))
        found = replace(nothing, problems=bare[1] + [f"Left out: {some(unread)}. Convert them."] * bool(unread))
    else:
        found = read_listing(listing, format, options, keep_all=True)
    if found.format in _CAPTURES:
        captures = {_capture(Path(file)) for file in found.manifest["path"]}
        if scans := [file for file in mesh_files if not captures.isdisjoint(Path(file).parents)]:
            problems.append(f"Left out, because a capture's mesh may not share its cameras' axes: {some(scans)}.")
            mesh_files = [file for file in mesh_files if file not in scans]
    listed = set(found.manifest["path"])
    return found.with_rows(found.manifest, *problems), [file for file in mesh_files if file not in listed]


def _capture(frame: Path) -> Path:
    return frame.parent if words.is_name(frame.parent.name) else frame.parent.parent


def _root(source: Path, files: pd.Series) -> Path:
    if source.is_dir():
        return source
    return source.parent if is_video(source.name) else Path(os.path.commonpath(list(files.map(posixpath.dirname))))


def _is_bop_model(file: str) -> bool:
    return Path(file).with_name("models_info.json").exists()


def _one_mesh_each(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Of an object's copies in several formats, or in BOP's ``models`` and ``models_eval``, keep the richest."""

    def rank(file: str) -> tuple[int, str]:
        return MESH_SUFFIXES.index(Path(file).suffix.lower()), Path(file).parent.name if _is_bop_model(file) else ""

    meshes, copies = defaultdict(list), []
    for file, name in zip(table["path"], column(table, "object"), strict=True):
        if is_mesh(file):
            meshes[name].append(file)
    for name, files in meshes.items():
        best, *rest = sorted(files, key=rank)
        are_copies = len({Path(file).stem for file in files if not words.is_any_mesh(Path(file).stem)}) <= 1
        if rest and (rank(rest[0]) == rank(best) or not are_copies):
            raise InputError(
                f"These meshes would all be the object '{name}': {some(files)}. Add one of them, or give each a name "
                "or a folder of its own."
            )
        copies += rest
    problems = [f"Left out as copies of another mesh of their object: {some(copies)}."] if copies else []
    return table[~table["path"].isin(copies)], problems
