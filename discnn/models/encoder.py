"""The encoder: a batch of crops to embeddings and patch tokens. ``Model`` is one in torch, and ``OnnxEncoder`` in ONNX
Runtime. This file needs neither.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pairs.images import Framing
from pairs.io.progress import in_batches

_PIXELS_A_BATCH = 128 * 64 * 64
_FEATURES_A_BATCH = 4096


@dataclass(frozen=True)
class Embeddings:
    """The identity and pose embeddings of some images, each float32 (images, units).

    A model with one embedding for both gives the same array twice. ``patch_tokens``, where they were asked for, are
    those of a middle layer and of the last, each (images, side, side, units).
    """

    identity: np.ndarray
    pose: np.ndarray
    patch_tokens: tuple[np.ndarray, ...] = ()

    def take(self, rows: np.ndarray) -> "Embeddings":
        """The embeddings of some rows, given as indices or booleans."""
        identity, tokens = self.identity[rows], tuple(layer[rows] for layer in self.patch_tokens)
        return Embeddings(identity, identity if self.pose is self.identity else self.pose[rows], tokens)


class Encoder(ABC):
    """Threads can share one. A crop's result does not depend on the others in its batch, but for torch's rounding."""

    @property
    @abstractmethod
    def framing(self) -> Framing:
        """How an image becomes a crop for this encoder, with ``pairs.images.square``."""

    @property
    @abstractmethod
    def units(self) -> tuple[int, ...]:
        """The width of the identity embedding, and of the pose embedding if that is another."""

    @abstractmethod
    def __call__(self, crops: np.ndarray, patch_tokens: bool = False) -> Embeddings:
        """Encode one batch of uint8 RGB (crops, size, size, 3). Nothing is scaled to length 1."""

    @property
    def batch_size(self) -> int:
        return max(16, _PIXELS_A_BATCH // self.framing.size**2)

    def encode(self, inputs: np.ndarray, rows: np.ndarray | None = None) -> Embeddings:
        """The embeddings of any number of crops, or of some ``rows`` of them. A ``Model`` takes frozen features too."""
        rows = np.arange(len(inputs)) if rows is None else rows
        step = self.batch_size if inputs.ndim == 4 else _FEATURES_A_BATCH
        batches = (inputs[rows[batch]] for batch in in_batches("Encoding", len(rows), step))
        return self._encode_batches(batches, len(rows))

    def encode_stream(self, crops: Iterator[np.ndarray], most: int) -> Embeddings:
        """The embeddings of up to ``most`` crops, with one batch of them in memory at a time."""
        return self._encode_batches(map(np.stack, iter(lambda: list(islice(crops, self.batch_size)), [])), most)

    def _encode_batches(self, batches: Iterable[np.ndarray], most: int) -> Embeddings:
        arrays, done = [np.empty((most, units), np.float32) for units in self.units], 0
        for found in map(self, batches):
            for array, part in zip(arrays, (found.identity, found.pose), strict=False):
                array[done : done + len(part)] = part
            done += len(found.identity)
        arrays = [array[:done] for array in arrays]
        return Embeddings(arrays[0], arrays[-1])
