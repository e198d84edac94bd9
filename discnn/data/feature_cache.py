"""A frozen backbone's features for a whole store, computed once and kept beside it."""

import hashlib

import numpy as np
import torch

from discnn.models.encoder import Embeddings
from discnn.models.inputs import as_tensor
from discnn.models.model import Model, weights_digest
from discnn.models.topologies import ABOVE_FEATURES
from pairs.io.cache import locked, require_room
from pairs.io.checksums import is_intact, replacing_checked
from pairs.io.progress import in_batches
from pairs.store import PackedImages


@torch.no_grad()
def cached_features(model: Model, store: PackedImages) -> np.ndarray:
    """A frozen backbone's features for each image of a store: float32 (rows, features), memory-mapped.

    They are computed on the first call. Other runs with the same backbone and images reuse them.
    """
    network, count, width = model.network.eval(), len(store.images), model.network.feature_count
    own = model.settings.network
    maker = weights_digest(network.state_dict(), without=ABOVE_FEATURES), own.backbone, own.hub_config, own.quarters
    file = store.path.with_suffix(f".{hashlib.sha256(ascii(maker).encode()).hexdigest()[:24]}-{width}.npy")
    with locked(store.path.parent):
        if not is_intact(file):
            require_room(4 * count * width, "The frozen features")
            # Written as a stream, since writing to a memory map on a full disk kills the process.
            with replacing_checked(file) as partial, partial.open("wb") as out:
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
                np.lib.format.write_array_header_1_0(out, header)
                for batch in in_batches("Computing frozen features", count, model.batch_size):
                    images = as_tensor(store.images[batch]).to(model.device)
                    out.write(network.features(images).float().cpu().numpy().tobytes())
        return np.load(file, mmap_mode="r")


def encode_rows(model: Model, store: PackedImages, rows: np.ndarray) -> Embeddings:
    """The embeddings of some rows of a store, through the feature cache if the backbone is frozen."""
    return model.encode(cached_features(model, store) if model.settings.network.freeze else store.images, rows)
