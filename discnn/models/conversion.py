"""From a ``Model`` to the file that ``OnnxEncoder`` runs, and that a gallery keeps."""

import json

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn

from discnn.metrics.search import unit
from discnn.models.backbones.weight_names import HubModule
from discnn.models.export import trace
from discnn.models.model import Model
from discnn.models.onnx_encoder import INT8_PRODUCT, OUTPUTS, open_session, run_each
from discnn.models.patch_tokens import encode_with_tokens
from discnn.models.quantization import quantize

_LEAST_INT8_COSINE = 0.98
_PATTERNS = 12


class _OneCrop(nn.Module):
    """From one uint8 (size, size, 3) crop to the ``OUTPUTS``."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self._layers = model.network, model.token_layers

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        identity, _, *tokens = encode_with_tokens(self.network, image.float().permute(2, 0, 1)[None], self._layers)
        return tuple(output[0].clone() for output in (identity, *tokens))  # the clone keeps two outputs of one layer


def convert(model: Model, int8: bool = True) -> bytes:
    """The file's contents. It is in ``int8`` only if that leaves the embeddings of test patterns nearly unchanged."""
    for part in model.network.modules():
        if isinstance(part, HubModule):  # torch's fused attention is exported with extra steps
            part.model.config._attn_implementation = "eager"
    samples = patterns(model.framing.size, _PATTERNS)
    graph = trace(_OneCrop(model), torch.tensor(samples[0]), "image", OUTPUTS, {})
    if int8:
        small = quantize(graph, samples[:3])
        exact, rounded = (_outputs(one, samples[3:6])[0] for one in (graph, small))
        graph = small if (exact * rounded).sum(axis=1).mean() >= _LEAST_INT8_COSINE else graph
    centres = [one.reshape(-1, one.shape[-1]).mean(axis=0) for one in _outputs(graph, samples)]
    about = {
        "framing": model.framing._asdict(),
        "int8": any(node.op_type == INT8_PRODUCT for node in graph.graph.node),
        "centres": {name: one.astype(float).round(6).tolist() for name, one in zip(OUTPUTS, centres, strict=True)},
    }
    onnx.helper.set_model_props(graph, {"discnn": json.dumps(about)})
    return graph.SerializeToString()


def _outputs(graph: onnx.ModelProto, samples: np.ndarray) -> list[np.ndarray]:
    return list(map(unit, run_each(open_session(graph.SerializeToString()), samples, OUTPUTS)))


def patterns(size: int, count: int) -> np.ndarray:
    """uint8 (count, size, size, 3) of shapes and letters. They show a model's ranges and its mean outputs."""
    rng, drawn = np.random.default_rng(0), []
    for number in range(count):
        is_plain = number % 3 == 0
        canvas = cv2.resize(rng.integers(0, 256, (6, 6, 3), np.uint8), (256, 256), interpolation=cv2.INTER_CUBIC)
        canvas = np.full_like(canvas, 255) if is_plain else canvas
        for mark in range(40):
            colour, reach = rng.integers(0, 256, 3).tolist(), int(rng.integers(4, 70 - mark))
            place = rng.integers(*((80, 176) if is_plain else (0, 256)), 2)
            if mark % 3 == 0:
                cv2.circle(canvas, place.tolist(), reach, colour, -1, cv2.LINE_AA)
            elif mark % 3 == 1:
                corners = (place + rng.integers(-reach, reach, (4, 2))).astype(np.int32)
                cv2.fillConvexPoly(canvas, corners, colour, cv2.LINE_AA)
            else:
                word = "".join(map(chr, rng.integers(65, 91, 4)))
                cv2.putText(canvas, word, place.tolist(), cv2.FONT_HERSHEY_SIMPLEX, reach / 50, colour, 2, cv2.LINE_AA)
        drawn.append(cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA))
    return np.stack(drawn)
