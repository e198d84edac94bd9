"""The files beside a gallery's database: its embeddings in one array, and its models.

They are written and synced first, and count only once the settings give their length and checksum. So a kill or a full
disk leaves the old gallery or the new.
"""

import os
import zlib

import numpy as np

from discnn.gallery.database import damaged
from discnn.gallery.records import Records
from pairs.errors import InputError

EMBEDDINGS = "codes.f16"
MODEL, ORIENTING_MODEL = "model.onnx", "orientation.onnx"
DETECTOR_MODEL, POSE_MODEL = "detector.onnx", "pose.onnx"
MODEL_FILES = (MODEL, ORIENTING_MODEL, DETECTOR_MODEL, POSE_MODEL)


class Files(Records):
    """The part of ``Store`` that reads and writes them."""

    @property
    def embedding_count(self) -> int:
        return self.setting(EMBEDDINGS, {}).get("rows", 0)

    def append_embeddings(self, embeddings: np.ndarray) -> None:
        """Put (views, units) embeddings after the last that were committed, over whatever a killed writer left."""
        state = self.setting(EMBEDDINGS, {"rows": 0, "units": embeddings.shape[1], "checksum": 0})
        data = embeddings.astype("<f2").tobytes()
        self._write(EMBEDDINGS, data, start=self.embeddings().nbytes)
        self.set(
            EMBEDDINGS,
            state | {"rows": state["rows"] + len(embeddings), "checksum": zlib.crc32(data, state["checksum"])},
        )

    def embeddings(self, check: bool = False) -> np.ndarray:
        """The whole array, (rows, units), mapped from its file. ``check`` reads it through."""
        file, state = self.folder / EMBEDDINGS, self.setting(EMBEDDINGS)
        if not state:
            return np.empty((0, 0), "<f2")
        try:
            embeddings = np.memmap(file, "<f2", "r", shape=(state["rows"], state["units"]))
        except (FileNotFoundError, ValueError) as error:
            raise damaged(file, error) from None
        if check and zlib.crc32(embeddings.data) != state["checksum"]:
            raise damaged(file, "it does not match its checksum")
        return np.asarray(embeddings)

    def begins_with(self, rows: int, checksum: int) -> bool:
        """Whether the first ``rows`` of the embeddings are an array that had this checksum. They are not read."""
        return zlib.crc32(self.embeddings()[rows:].tobytes(), checksum) == self.setting(EMBEDDINGS)["checksum"]

    def write_file(self, name: str, data: bytes) -> None:
        """Keep a model in the gallery. Each is written once."""
        self._write(name, data, start=0)
        self.set(name, {"checksum": zlib.crc32(data)})

    def read_file(self, name: str) -> bytes:
        file = self.folder / name
        if not file.is_file() or zlib.crc32(data := file.read_bytes()) != self.setting(name)["checksum"]:
            raise damaged(file, "it does not match its checksum")
        return data

    def _write(self, name: str, data: bytes, start: int) -> None:
        try:
            with (self.folder / name).open("ab") as file:
                file.truncate(start)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"Cannot write {self.folder / name} ({error.strerror}). Nothing was added.") from None
