"""What one part of a path says: the name of a thing, or only a view, a number or a kind of folder."""

import re
import unicodedata
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SIDES = _words("front back rear left right top bottom side above below upper lower closeup detail")
_CONTAINERS = _words(
    "images image imgs img photos photo photographs pictures pics views renders frames videos clips shots stills "
    "thumbnails thumbs rgb jpg jpeg png heic raw original originals edited cropped crops resized processed hires "
    "meshes models mesh colmap nerf nerfstudio"
)
_TAKES = _words("take takes view session seq sequence shoot shot capture cam video clip turntable angle")
_THINGS_UNLESS_NUMBERED = _words("cam clip shot angle")
_ALSO_THINGS = SIDES | _TAKES | _words("frames pictures clips shots mesh models raw crops desktop documents parts")
# Folders that hold many objects, so that a folder above them does not name what lies in them.
_COLLECTIONS = _words(
    "studio catalog catalogue products items objects skus parts packshots gallery inventory references "
    "data dataset downloads desktop documents tmp temp uploads incoming inbox new more extra batch dcim"
)
_OF_A_PICTURE = (
    SIDES
    | _CONTAINERS
    | _TAKES
    | _words(
        "picture pic frame render studio packshot main hero cover default thumbnail thumb preview label barcode scan "
        "spin orbit movie close up deg az el azimuth elevation copy final untitled screenshot screen whatsapp at am pm "
        "dsc dscn dscf imgp cimg pxl mp vid mvi gopr dji wa color colour"
    )
)
_OF_A_MESH = _words(
    "textured nontextured untextured texture model mesh meshed scene scan object untitled output export final "
    "normalized simple simplified poisson delaunay visual collision low high poly lowpoly highpoly"
)
_DATE = re.compile(r"(19|20)\d\d([-_.][01]\d[-_.][0-3]\d|[01]\d[0-3]\d[-_ t]\d{6})[\d\W_]*")
# A camera's folder on its card, and the folders in which YCB keeps each resolution of a scan.
_TOOLS_FOLDER = re.compile(r"\d{3}(apple|canon|nikon|msdcf|andro|media|gopro|_fuji|_pana|olymp)|google_\d+k")


def spelling(name: str) -> str:
    """The same for names that differ only in letter case, spaces, Unicode form or a number's leading zeros."""
    text = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return text.lstrip("0") or "0" if is_number(text) else text


def is_number(part: str) -> bool:
    return part.isascii() and part.isdigit()


def words_of(part: str) -> set[str]:
    """Its runs of letters in lower case, split also where a capital follows a small letter."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", part).lower()))


def _is_made_of(part: str, vocabulary: frozenset[str]) -> bool:
    ways = (words_of(part), words_of(part.lower()))
    return any(words and words <= vocabulary for words in ways)


def is_view(stem: str) -> bool:
    """Whether an image's or a video's name only says which view it is, as ``front``, ``IMG_0001`` or ``1 (2)`` do."""
    is_copy = re.fullmatch(r"\d{1,2} ?\(\d+\)", stem)
    return _is_made_of(stem, _OF_A_PICTURE) or bool(is_copy or _DATE.fullmatch(stem.lower()))


def is_any_mesh(stem: str) -> bool:
    """Whether a mesh has a name that programs give to every mesh, as ``textured`` or ``model_normalized``."""
    return _is_made_of(stem, _OF_A_MESH) and not re.search(r"\d", stem)


def is_container(folder: str) -> bool:
    """Whether a folder's name only says what kind of files it holds, as ``images`` does."""
    return _is_made_of(folder, _CONTAINERS) or bool(_TOOLS_FOLDER.fullmatch(folder.lower()))


def is_take(folder: str) -> bool:
    """Whether a folder holds some of one object's views, as ``images``, ``front``, ``take2`` or a date does."""
    if folder.lower() in _THINGS_UNLESS_NUMBERED:
        return False
    return is_container(folder) or _is_made_of(folder, SIDES | _TAKES | _CONTAINERS) or bool(_DATE.fullmatch(folder))


def is_collection(folder: str) -> bool:
    """Whether a folder's name says that it holds many objects, as ``catalogue`` or ``product photos`` does."""
    return _is_made_of(folder, _COLLECTIONS | _CONTAINERS | {"product", "my", "all"}) and not (
        is_container(folder) or _is_made_of(folder, frozenset({"product", "all"}))
    )


def may_be_name(folder: str) -> bool:
    """Whether a word for a view can also name an object: beside ``shirt``, ``top`` is a garment."""
    return _is_made_of(folder, _ALSO_THINGS)


@lru_cache(maxsize=4096)
def is_name(folder: str) -> bool:
    """Whether a folder's name may be that of an object or a category."""
    return not (is_take(folder) or is_collection(folder))
