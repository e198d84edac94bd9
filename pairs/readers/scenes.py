"""A source as a detector needs it: each whole photograph once, with its true boxes if it is to be scored."""

from pathlib import Path

import pandas as pd

from pairs.errors import InputError, some
from pairs.manifest import BOX, Source, column, has, inner_frames
from pairs.media import is_image, is_video
from pairs.readers import Readable, bop, bop_scenes, check_options, coco, is_plain_folder, read_images, source_path
from pairs.readers.listing import Listing
from pairs.readers.options import Options
from pairs.scenes import Scenes, box_table

_WITH_BOXES = "Give a manifest with the columns path, object, x0, y0, x1 and y1, a COCO JSON file, or a BOP folder."


def read_whole_images(source: Readable, format: str | None = None, options: Options | None = None) -> Source:
    """Like ``read_images``, but it also takes one image and COCO JSON, and it ignores boxes."""
    options = options or Options()
    if not isinstance(source, pd.DataFrame):
        path = Path(source).expanduser()
        if (is_image(path.name) or is_video(path.name)) and not path.is_dir():
            return Source("images", pd.DataFrame({"path": [str(path)]}, dtype=object))
        if isinstance(found := _dataset(source, format, options), Listing):
            return Source("bop", bop_scenes.read_images(found))
        if found:
            return Source("coco", coco.read_images(found))
    listed = read_images(source, format, options._replace(is_scenes=True))
    return listed.with_rows(whole_images(listed.manifest))


def read_scenes(source: Readable, format: str | None = None, options: Options | None = None) -> Scenes:
    """Read a manifest with boxes, COCO JSON or a BOP folder.

    In a manifest, a row with neither a box nor an object is a photograph that shows nothing.
    """
    options, name = options or Options(), "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    if not isinstance(source, pd.DataFrame):
        if found := _dataset(source, format, options):
            return bop_scenes.read_scenes(found) if isinstance(found, Listing) else coco.read_scenes(found)
        if is_image(name) or is_video(name):
            raise InputError(f"{name} has no true boxes to score detections by. {_WITH_BOXES}")
    listed = read_images(source, format, options._replace(is_scenes=True))
    if not has(table := listed.manifest, *BOX):
        raise InputError(" ".join([f"{name} has no true boxes to score detections by.", *listed.problems, _WITH_BOXES]))
    if (unplaced := table["x0"].isna() & column(table, "object").notna()).any():
        raise InputError(
            f"{name}: these images have an object without a box: {some(table['path'][unplaced].unique())}."
        )
    boxes = table.reindex(columns=[*BOX, "object", "category"]).assign(image=_image_numbers(table))
    return Scenes(whole_images(table), box_table(boxes.dropna(subset="x0")), listed.problems)


def whole_images(manifest: pd.DataFrame) -> pd.DataFrame:
    """One row for each image of a manifest with boxes. It keeps the cells on which the image's rows agree."""
    if not has(manifest, *BOX):
        return manifest
    images = manifest.drop(columns=list(BOX)).groupby(_image_numbers(manifest))
    return images.first().where(images.nunique() <= 1).dropna(axis=1, how="all").reset_index(drop=True)


def _image_numbers(manifest: pd.DataFrame) -> pd.Series:
    return manifest.groupby([manifest["path"], inner_frames(manifest)], sort=False, dropna=False).ngroup()


def _dataset(source: str | Path, format: str | None, options: Options) -> Listing | Path | None:
    """The files of a BOP folder, or a COCO file, or else None."""
    path = source_path(source)
    check_options(format, options)
    if format is None and coco.is_coco(path):
        found: Listing | Path = path
    elif format not in (None, "bop") or not is_plain_folder(path) or not bop.recognises(found := Listing.of(path)):
        return None
    if options.columns or options.encoding:
        raise InputError(f"--column and --encoding are for a manifest, and {source} is not one. Leave them out.")
    return found
