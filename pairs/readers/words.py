"""What one part of a path says: the name of a thing, or only a view, a number or a kind of folder."""

import re
import unicodedata
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SIDES = _words("front back rear left right top bottom side above below upper lower closeup detail")
_CONTAINERS = _words(
    "images image imgs img photos photo photographs pics views renders videos stills thumbnails thumbs rgb jpg jpeg "
    "png heic originals edited cropped resized processed hires meshes colmap nerfstudio"
)
_CONTAINERS_OR_THINGS = _words("pictures frames clips shots raw original crops models mesh nerf")
_ANY_CONTAINER = _CONTAINERS | _CONTAINERS_OR_THINGS
_TAKES = _words("take takes view session seq sequence shoot shot capture cam video clip turntable angle extra more")
_THINGS_UNLESS_NUMBERED = _words("cam clip shot angle")
# Folders that hold many objects, so that a folder above them does not name what lies in them.
_COLLECTIONS = _words(
    "studio catalog catalogue products items objects skus parts packshots gallery inventory references "
    "data dataset downloads desktop documents tmp temp uploads incoming inbox new batch dcim"
)
_COLLECTIONS_UNLESS_NUMBERED = _words("product item sku")
_ALSO_THINGS = SIDES | _TAKES | _CONTAINERS_OR_THINGS | _COLLECTIONS_UNLESS_NUMBERED | _words("desktop documents parts")
_NEVER_THINGS = _CONTAINERS | _words("front back rear left right side closeup view untitled")
# Cameras and programs follow these with any number, and at times with a word of _STAMP_ENDINGS.
_STAMPS = _words("img dsc dscn dscf imgp cimg pxl vid mvi gopr dji frame screenshot whatsapp")
_STAMP_ENDINGS = _words("screen at am pm mp wa")
_OF_A_PICTURE = (
    SIDES
    | _ANY_CONTAINER
    | _TAKES
    | _STAMPS
    | _words(
        "picture pic render studio packshot main hero cover default thumbnail thumb preview label barcode scan "
        "spin orbit movie close up deg az el azimuth elevation copy final untitled color colour"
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


def numbers_in(part: str) -> list[int]:
    return [int(digits) for digits in re.findall("[0-9]+", part)]


def words_of(part: str) -> set[str]:
    """Its runs of letters in lower case, split also where a capital follows a small letter."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", part).lower()))


def _is_made_of(part: str, vocabulary: frozenset[str]) -> bool:
    ways = (words_of(part), words_of(part.lower()))
    return any(words and words <= vocabulary for words in ways)


def is_stamp(stem: str) -> bool:
    """Whether a camera or a program made the name, as it did ``IMG_4711``, ``1 (2)`` or one with a date."""
    if _is_made_of(stem, _OF_A_PICTURE | _STAMP_ENDINGS):
        return bool(words_of(stem.lower()) & _STAMPS and numbers_in(stem)) or bool(_DATE.search(stem.lower()))
    return bool(re.fullmatch(r"\d{1,2} ?\(\d+\)", stem) or _DATE.fullmatch(stem.lower()))


def is_view(stem: str) -> bool:
    """Whether an image's or a video's name has only words for a view, as ``front``, ``side_2`` or ``IMG_0001`` has."""
    return _is_made_of(stem, _OF_A_PICTURE) or is_stamp(stem)


def is_surely_view(stem: str) -> bool:
    """Whether no product would have this name of a view. ``top`` may be a garment, but ``front`` is not."""
    return is_stamp(stem) or bool(words_of(stem) & _NEVER_THINGS)


def is_any_mesh(stem: str) -> bool:
    """Whether a mesh has a name that programs give to every mesh, as ``textured`` or ``model_normalized``."""
    return _is_made_of(stem, _OF_A_MESH) and not re.search(r"\d", stem)


def is_container(folder: str) -> bool:
    """Whether a folder's name only says what kind of files it holds, as ``images`` does."""
    return _is_made_of(folder, _ANY_CONTAINER) or bool(_TOOLS_FOLDER.fullmatch(folder.lower()))


def is_take(folder: str) -> bool:
    """Whether a folder holds some of one object's views, as ``images``, ``front``, ``take2`` or a date does."""
    if folder.lower() in _THINGS_UNLESS_NUMBERED:
        return False
    return is_container(folder) or _is_made_of(folder, SIDES | _TAKES | _ANY_CONTAINER) or bool(_DATE.fullmatch(folder))


def is_collection(folder: str) -> bool:
    """Whether a folder's name says that it holds many objects, as ``catalogue`` or ``product photos`` does."""
    if words_of(folder.lower()) & _COLLECTIONS_UNLESS_NUMBERED and numbers_in(folder):
        return False
    said = _COLLECTIONS | _COLLECTIONS_UNLESS_NUMBERED | _ANY_CONTAINER | {"my", "all"}
    return _is_made_of(folder, said) and not (is_container(folder) or words_of(folder) == {"all"})


def may_be_name(folder: str) -> bool:
    """Whether a word for a view can also name an object: beside ``shirt``, ``top`` is a garment."""
    return _is_made_of(folder, _ALSO_THINGS) and not _DATE.search(folder)


@lru_cache(maxsize=4096)
def is_name(folder: str) -> bool:
    """Whether a folder's name may be that of an object or a category."""
    return not (is_take(folder) or is_collection(folder))
