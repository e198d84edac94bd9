"""What a model learned from, kept in its file, so that a copy of the file is never scored on its training images.

Images are known by their contents and objects by their names. Only short hashes of these are stored, and no path.
"""

import base64
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pairs.fingerprint import file_digests
from pairs.manifest import boxes, column, has, inner_frames

LEARNED, HELD_OUT = ("train", "val"), ("test", "unseen")
_HASH = np.dtype("S6")  # after a million training images, one new image in 280 million passes for one of them
_MOST_CHARACTERS = 80_000_000  # ten million images. safetensors refuses a header of over 100 MB
_DIGITS_OF_IMAGE = 16  # in a row's digest, before those of its mask


@dataclass(frozen=True)
class History:
    """``text`` is JSON: a record for each run that the weights went through, or null where that run kept none."""

    text: str = "[null]"

    @property
    def is_complete(self) -> bool:
        return None not in json.loads(self.text)

    def after(self, manifest: pd.DataFrame) -> "History":
        """This history, followed by a run with that split."""
        used, held_out = (manifest["split"].isin(splits).to_numpy() for splits in (LEARNED, HELD_OUT))
        images, crops = _image_hashes(manifest)
        objects = column(manifest, "object")
        whole = manifest[used & objects.notna() & ~objects.isin(objects[held_out])]
        scopes = (column(whole, "category"), "none") if has(manifest, "category") else ("any",)
        record = {
            "images": images[used],
            "held_out_crops": crops[held_out & np.isin(images, images[used])],
            "objects": np.concatenate([_object_hashes(whole, scope) for scope in scopes]),
        }
        packed = {name: base64.b64encode(np.unique(hashes).tobytes()).decode() for name, hashes in record.items()}
        before = json.loads(self.text)
        text = json.dumps([*before, packed])
        return History(text if len(text) <= _MOST_CHARACTERS else json.dumps([*before, None]))

    def covers(self, manifest: pd.DataFrame, whole_objects: bool = True) -> np.ndarray:
        """Which rows show an image that was trained or validated on, or with ``whole_objects`` such an object."""
        known = np.zeros(len(manifest), bool)
        if not (records := list(filter(None, json.loads(self.text)))):
            return known
        images, crops = _image_hashes(manifest)
        scopes = "any", column(manifest, "category") if has(manifest, "category") else "none"
        objects = [_object_hashes(manifest, scope) for scope in scopes] if whole_objects else []
        for packed in records:
            record = {name: np.frombuffer(base64.b64decode(text), _HASH) for name, text in packed.items()}
            known |= np.isin(images, record["images"]) & ~np.isin(crops, record["held_out_crops"])
            for hashes in objects:
                known |= np.isin(hashes, record["objects"])
        return known


UNTRAINED = History("[]")


def _image_hashes(manifest: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's image, and of its box in that image."""
    frames = inner_frames(manifest).fillna(-1).astype(int)
    images = list(zip(file_digests(manifest).str[:_DIGITS_OF_IMAGE], frames, strict=True))
    return _hashes(images), _hashes(zip(images, boxes(manifest), strict=True))


def _object_hashes(manifest: pd.DataFrame, scope: pd.Series | str) -> np.ndarray:
    """An object is known within its category. Where either side has no categories, its name alone counts."""
    scopes = [[scope]] * len(manifest) if isinstance(scope, str) else scope.fillna("")
    return _hashes(zip(scopes, column(manifest, "object").fillna(""), strict=True))


def _hashes(keys: Iterable[object]) -> np.ndarray:
    digests = (hashlib.blake2b(json.dumps(key).encode(), digest_size=_HASH.itemsize).digest() for key in keys)
    return np.frombuffer(b"".join(digests), _HASH)
