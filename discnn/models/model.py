"""The encoder in torch: a network with its labels and preprocessing, and the file that holds them."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from scipy.special import softmax

from discnn.config.plugins import require_plugins
from discnn.config.settings import Settings
from discnn.devices import choose_device
from discnn.models.backbones.weight_names import portable_weights
from discnn.models.encoder import Embeddings, Encoder
from discnn.models.heads import Labels
from discnn.models.history import UNTRAINED, History
from discnn.models.inputs import Inputs, as_list, as_tensor, squares
from discnn.models.patch_tokens import encode_with_tokens
from discnn.models.topologies import Network
from discnn.run import MODEL_FILE
from pairs.errors import InputError, is_out_of_memory
from pairs.images import Framing
from pairs.io.files import check_version, replacing
from pairs.rotations import nearest_rotations, to_quaternions

FORMAT_VERSION = 2
_LOGITS_A_BATCH = 2**22


@dataclass(frozen=True)
class Model(Encoder):
    """A trained network with its class names and preprocessing. ``discnn.load`` opens one.

    Attributes:
        network: The ``torch.nn.Module``, which takes RGB (images, 3, size, size) at 0-255.
        labels: The class names of each head.
        settings: Those that it was trained with.
        history: Hashes of the images and objects that it learned from.
        token_layers: The layers that may give patch tokens, if not the network's usual ones.

    Example:
        >>> model = discnn.load("runs/a")
        >>> model.embed(["a.jpg", "b.jpg"]).identity.shape  # (2, units)
    """

    network: Network
    labels: Labels
    settings: Settings
    history: History = field(default=History(), repr=False)
    token_layers: tuple[torch.nn.Module, ...] = field(default=(), repr=False)

    @property
    def device(self) -> torch.device:
        return self.network.pixel_mean.device

    @property
    def framing(self) -> Framing:
        return self.settings.data.framing

    @property
    def units(self) -> tuple[int, ...]:
        network = self.network
        return (network.identity_units,) if network.has_one_embedding else (network.identity_units, network.pose_units)

    @torch.no_grad()
    def __call__(self, crops: np.ndarray, patch_tokens: bool = False) -> Embeddings:
        """Always in fp32, so that a score does not depend on the machine's bf16."""
        network, inputs = self.network.eval(), as_tensor(crops).to(self.device)
        outputs = encode_with_tokens(network, inputs, self.token_layers) if patch_tokens else network.encode(inputs)
        identity, pose, *tokens = (output.cpu().numpy() for output in outputs)
        return Embeddings(identity, identity if network.has_one_embedding else pose, tuple(tokens))

    def embed(self, images: Inputs) -> Embeddings:
        """The identity and pose embeddings of images, one row an image, for search or for a classifier of your own.

        Args:
            images: A path, a PIL image, a uint8 RGB array (height, width, 3), or a tensor (3, height, width) that is
                uint8 or runs from 0 to 1. Or a list or a stack of them.

        Example:
            >>> model.embed(torch.rand(8, 3, 100, 150)).pose.shape  # (8, units)
        """
        listed = as_list(images)
        return self.encode_stream(squares(listed, self.framing), len(listed))

    def predict(self, images: Inputs) -> list[dict[str, object]]:
        """Classify images, given as for ``embed``.

        Returns:
            A dict for each image with ``category``, ``confidence`` and ``top5``. With the heads for them, also
            ``pose`` and ``pose_confidence``, ``azimuth`` and ``elevation`` in degrees, and ``rotation``, the
            quaternion [qw, qx, qy, qz] from object to camera.

        Example:
            >>> model.predict("photo.jpg")[0]["category"]
        """
        listed = as_list(images)
        answers = zip(listed, self.classify(self.embed(listed)), strict=True)
        return [{"path": str(one), **answer} if isinstance(one, str | Path) else answer for one, answer in answers]

    def classify(self, embeddings: Embeddings) -> list[dict[str, object]]:
        """As ``predict``, from embeddings. Confidence is the softmax, and is not calibrated."""
        names, poses = self.labels.categories, self.labels.poses
        if not names:
            raise InputError("This model was trained without categories. Use embed or retrieve.")
        answers: list[dict[str, object]] = []
        for logits in self.class_logits("category", embeddings):
            for row in softmax(logits, axis=1):
                near = np.flatnonzero(~(row < np.partition(row, -min(5, len(row)))[-min(5, len(row))]))
                best = near[np.argsort(-row[near], kind="stable")[:5]]
                top = {names[place]: float(row[place]) for place in best}
                answers.append({"category": names[best[0]], "confidence": float(row[best[0]]), "top5": top})
        if poses and answers:
            chances = softmax(np.concatenate([*self.class_logits("pose", embeddings)]), axis=1)
            for answer, row in zip(answers, chances, strict=True):
                answer |= {"pose": poses[row.argmax()], "pose_confidence": float(row.max())}
        if self.labels.has_viewpoint and answers:
            for answer, (x, y, z) in zip(answers, self.logits("viewpoint", embeddings.pose).tolist(), strict=True):
                around, up = math.atan2(y, x), math.atan2(z, math.hypot(x, y))
                answer |= {"azimuth": math.degrees(around) % 360, "elevation": math.degrees(up)}
        if self.labels.has_orientation and self.labels.is_oriented and answers:
            rotations = self.rotations("orientation", embeddings.pose)
            for answer, quaternion in zip(answers, to_quaternions(rotations).tolist(), strict=True):
                answer["rotation"] = quaternion
        return answers

    @torch.no_grad()
    def logits(self, head: str, embedding: np.ndarray) -> np.ndarray:
        """The output of one head, such as ``category``, for (samples, units) embeddings."""
        return self.network.heads.get_submodule(head)(torch.from_numpy(embedding).to(self.device)).cpu().numpy()

    def rotations(self, head: str, inputs: np.ndarray) -> np.ndarray:
        """The answers of the ``orientation`` or the ``rotation`` head, as (samples, 3, 3) rotation matrices."""
        return nearest_rotations(self.logits(head, inputs).reshape(-1, 3, 3))

    @torch.no_grad()
    def class_logits(self, head: str, embeddings: Embeddings) -> Iterator[np.ndarray]:
        """What the model answers for ``category`` or ``pose``, as blocks of (samples, classes)."""
        step = 1 + _LOGITS_A_BATCH // max(len(self.labels.categories), 1) // max(len(self.labels.poses), 1)
        for start in range(0, len(embeddings.identity), step):
            both = (
                torch.from_numpy(embedding[start : start + step]).to(self.device)
                for embedding in (embeddings.identity, embeddings.pose)
            )
            yield self.network.heads.answer(head, *both).cpu().numpy()

    def trained_on(self, manifest: pd.DataFrame) -> "Model":
        """This model with the history of its run, whose split is in ``manifest``, and of the one it started from."""
        before = UNTRAINED if self.settings.start is None else read_history(self.settings.start)
        return replace(self, history=before.after(manifest))

    def save(self, path: Path) -> None:
        """Write the weights, class names, settings and history as one safetensors file."""
        weights = {
            name: value.cpu().clone(memory_format=torch.contiguous_format)
            for name, value in portable_weights(self.network).items()
        }
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "digest": weights_digest(weights),
            "history": self.history.text,
            "history_digest": _text_digest(self.history.text),
            "labels": json.dumps(asdict(self.labels)),
            "settings": self.settings.model_dump_json(
                exclude={"start": True, "data": {"test_instances", "categories", "motion"}, "made": {"backgrounds"}}
            ),
        }
        metadata["metadata_digest"] = _metadata_digest(metadata)
        with replacing(path, durable=True) as partial:
            partial.write_bytes(save(weights, metadata))


def load_model(path: str | Path, device: str = "auto") -> Model:
    """Open a run folder's model, or a ``model.safetensors`` on its own."""
    file = _model_file(path)
    if not file.is_file():
        raise InputError(f"{file} does not exist. If its run was stopped, finish it with train --resume.")
    target = choose_device(device)
    try:
        with safe_open(file, "pt") as stored:
            metadata = stored.metadata() or {}
            check_version(file, int(metadata["format_version"]), FORMAT_VERSION)
            weights = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 (not a dict)
        if weights_digest(weights) != metadata["digest"]:
            raise ValueError("its weights do not match their checksum")
        is_checked = "metadata_digest" in metadata or metadata["format_version"] != "1"
        if is_checked and _metadata_digest(metadata) != metadata["metadata_digest"]:
            raise ValueError("its labels or settings do not match their checksum")
        settings, history = Settings.model_validate_json(metadata["settings"]), _history(metadata)
        require_plugins(settings, "backbone")
        labels = Labels(**json.loads(metadata["labels"]))
        with torch.random.fork_rng(devices=[]):
            network = Network(settings, labels)
            network.load_state_dict(weights)
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{file} is damaged or is not a discnn model ({error}). Copy it again.") from None
    return Model(place(network, target).eval(), labels, settings, history)


def read_history(path: str | Path) -> History:
    """A model's history, without its weights. It is unknown if the file is gone or damaged."""
    try:
        with safe_open(_model_file(path), "pt") as stored:
            return _history(stored.metadata() or {})
    except (OSError, SafetensorError, ValueError):
        return History()


def _model_file(path: str | Path) -> Path:
    return Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)


def _history(metadata: Mapping[str, str]) -> History:
    """Files of earlier releases have none."""
    if "history" not in metadata and "history_digest" not in metadata:
        return History()
    if _text_digest(metadata.get("history", "")) != metadata.get("history_digest"):
        raise ValueError("its history does not match its checksum")
    return History(metadata["history"])


def _metadata_digest(metadata: Mapping[str, str]) -> str:
    return _text_digest(ascii([metadata[key] for key in ("labels", "settings")]))


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def place(network: Network, device: torch.device) -> Network:
    """Move a network to a device, channels last."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def weights_digest(weights: Mapping[str, torch.Tensor], without: tuple[str, ...] = ()) -> str:
    """A checksum of a state dict, whatever its order. ``without`` leaves out the tensors whose names start so."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        if not name.startswith(without):
            digest.update(name.encode() + weights[name].cpu().numpy().tobytes())
    return digest.hexdigest()[:24]
