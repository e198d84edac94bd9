"""The encoder in ONNX Runtime, which needs no torch."""

import json

import numpy as np
import onnxruntime

from discnn.models.encoder import Embeddings, Encoder
from pairs.cpus import compute_threads
from pairs.images import Framing

# The file's names for the embedding, and for the patch tokens of a middle layer and of the last.
OUTPUTS = ("code", "middle", "last")
INT8_PRODUCT = "DynamicQuantizeMatMul"


def gpu_providers() -> list[str]:
    """CUDA's, if ``onnxruntime-gpu`` is installed."""
    return [name for name in onnxruntime.get_available_providers() if name == "CUDAExecutionProvider"]


def open_session(model: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    """On a GPU where there is one, unless the model is in int8, whose products ONNX Runtime has only for CPUs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or compute_threads()
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the caller between runs
    gpus = [name for name in gpu_providers() if INT8_PRODUCT.encode() not in model]
    return onnxruntime.InferenceSession(model, options, providers=[*gpus, "CPUExecutionProvider"])


class OnnxEncoder(Encoder):
    """Runs a file that ``conversion`` wrote. Crops go through it one at a time, so each gets int8 scales of its own.

    Args:
        model: The file's contents.
        threads: How many work on one crop, by default all. Give 1 if each of your threads brings its own crops.
            The results are the same.

    Attributes:
        centres: What all images have in common: the mean embedding at length 1, and each layer's mean patch token.
    """

    def __init__(self, model: bytes, threads: int | None = None) -> None:
        self._session = open_session(model, threads)
        about = json.loads(self._session.get_modelmeta().custom_metadata_map["discnn"])
        self._framing, self.is_int8 = Framing(**about["framing"]), bool(about["int8"])
        self.centres = [np.array(about["centres"][name], np.float32) for name in OUTPUTS]

    @property
    def framing(self) -> Framing:
        return self._framing

    @property
    def units(self) -> tuple[int, ...]:
        return (len(self.centres[0]),)

    @property
    def patches_a_side(self) -> int:
        """Of the middle layer."""
        return int(self._session.get_outputs()[1].shape[0])

    def __call__(self, crops: np.ndarray, patch_tokens: bool = False) -> Embeddings:
        embeddings, *tokens = run_each(self._session, crops, OUTPUTS if patch_tokens else OUTPUTS[:1])
        return Embeddings(embeddings, embeddings, tuple(tokens))


def run_each(session: onnxruntime.InferenceSession, crops: np.ndarray, outputs: tuple[str, ...]) -> list[np.ndarray]:
    """Each of the named outputs, stacked over the crops."""
    return list(map(np.stack, zip(*(session.run(outputs, {"image": crop}) for crop in crops), strict=True)))
