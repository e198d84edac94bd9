"""Export to ONNX, with all that another program needs to use the model in its metadata."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from discnn.models.model import load_model
from discnn.models.topologies import Network
from pairs.errors import InputError
from pairs.io.files import check_output, replacing
from pairs.io.progress import quiet_logger

FORMAT_VERSION = 1
_MOST_BYTES = 2 * 10**9
_FITS = {
    "pad": "scale the longer side to size, centre, and fill with the median colour of the border",
    "crop": "take the central square of crop_share times the shorter side, and scale it to size",
    "stretch": "scale both sides to size",
    "squash": "take the central crop_share of the width and of the height, and scale both sides to size",
}


class _Exported(nn.Module):
    def __init__(self, network: Network, is_oriented: bool) -> None:
        super().__init__()
        self.network, self.orientation = network, network.heads.orientation if is_oriented else None

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        identity, pose = self.network.encode(images)
        heads = self.network.heads
        answers = (heads.answer(name, identity, pose) for name in ("category", "pose") if getattr(heads, name))
        # The clone keeps two outputs where a method has one embedding.
        outputs = identity, pose.clone(), *(logits.softmax(dim=1) for logits in answers)
        viewpoint = heads.viewpoint
        outputs += () if viewpoint is None else (nn.functional.normalize(viewpoint(pose)),)
        return (*outputs, self.orientation(pose).view(-1, 3, 3)) if self.orientation else outputs


def trace(
    module: nn.Module, example: Tensor, name: str, outputs: Sequence[str], free: Mapping[int, str]
) -> onnx.ModelProto:
    """A module's graph. Its one input has this ``name``, and the named axes of ``free`` may have any length."""
    if (size := sum(value.nbytes for value in module.state_dict().values())) > _MOST_BYTES:
        raise InputError(f"The model has {size / 1e9:.1f} GB of weights, and one ONNX file holds at most 2 GB.")
    with (
        warnings.catch_warnings(action="ignore"),  # the exporter's notes are to its own developers
        quiet_logger("torch.onnx", logging.ERROR),
        quiet_logger("onnxscript", logging.ERROR),
    ):
        try:
            program = torch.onnx.export(
                module.to(memory_format=torch.contiguous_format).eval(),
                (example,),
                input_names=[name],
                output_names=outputs,
                dynamic_shapes=({axis: torch.export.Dim(own) for axis, own in free.items()},) if free else None,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"This model cannot be converted to ONNX. ({error.__cause__})") from None
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:  # stack traces, with this machine's paths
        del node.metadata_props[:]
    return graph


def export(run: Path, out: Path) -> dict[str, object]:
    """The input ``images`` is float32 (batch, 3, size, size), RGB at 0-255. Scaling is inside the graph."""
    check_output(out, ".onnx", mark=b"fit_means")
    model = load_model(run, "cpu")
    labels, framing = model.labels, model.framing
    classes = {"category_probabilities": labels.categories, "pose_probabilities": labels.poses}
    outputs = ["identity", "pose", *(name for name, names in classes.items() if names)]
    outputs += ["viewpoint"] if labels.has_viewpoint else []
    outputs += ["orientation"] if labels.has_orientation and labels.is_oriented else []
    example = torch.zeros(2, 3, framing.size, framing.size)
    graph = trace(_Exported(model.network, labels.is_oriented), example, "images", outputs, {0: "batch"})
    preprocessing = {
        **framing._asdict(),
        "fit_means": _FITS[framing.fit],
        "input": "float32 (batch, 3, size, size), RGB, 0 to 255, upright, transparency on white",
    }
    metadata = {
        "format_version": FORMAT_VERSION,
        "categories": labels.categories,
        "poses": labels.poses,
        "preprocessing": preprocessing,
    }
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    with replacing(out) as partial:
        partial.write_bytes(graph.SerializeToString())
    return {"outputs": ", ".join(outputs), "file": str(out)}
