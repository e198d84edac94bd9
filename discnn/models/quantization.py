"""Int8 matrix products for an ONNX graph.

A transformer's activations have a few huge channels and a few huge tokens, and one scale for all leaves the rest with
two or three bits. So channels are evened out against the weights, as in SmoothQuant (Xiao et al., 2023), and tokens
are scaled one by one where they are least alike, after a feed-forward block's activation.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from discnn.models.onnx_encoder import INT8_PRODUCT, open_session

_LEAST_PEAK = 0.2  # about the most that GELU goes below zero
_MOST_WEIGHT = 64  # x86 without VNNI adds pairs of products in 16 bits, which larger weights would overflow


def quantize(model: onnx.ModelProto, samples: np.ndarray) -> onnx.ModelProto:
    """A copy of ``model`` whose products with weight matrices are in int8. ``samples`` are some of its inputs."""
    weights = {one.name: one for one in model.graph.initializer if len(one.dims) == 2}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    peaks = _channel_peaks(model, sorted({node.input[0] for node in products}), samples)
    nodes, constants = [], {"last_axis": np.array([-1]), "least_peak": np.array(_LEAST_PEAK, np.float32)}
    for node in model.graph.node:
        if node not in products:
            nodes.append(node)
            continue
        source, out, weight = node.input[0], node.output[0], numpy_helper.to_array(weights[node.input[1]])
        operands = [f"{out}.even", f"{out}.weight", f"{out}.step"]
        if weight.shape[0] > weight.shape[1]:
            nodes += [
                helper.make_node("ReduceMax", [source, "last_axis"], [f"{out}.most"]),
                helper.make_node("Max", [f"{out}.most", "least_peak"], [f"{out}.peak"]),
                helper.make_node("Div", [source, f"{out}.peak"], [f"{out}.even"]),
                helper.make_node(INT8_PRODUCT, operands, [f"{out}.scaled"], domain="com.microsoft"),
                helper.make_node("Mul", [f"{out}.scaled", f"{out}.peak"], [out]),
            ]
        else:
            spread = np.sqrt((peaks[source] + 1e-3) / (np.abs(weight).max(axis=1) + 1e-3))
            weight, constants[f"{out}.shrink"] = weight * spread[:, None], 1 / spread
            nodes += [
                helper.make_node("Mul", [source, f"{out}.shrink"], [f"{out}.even"]),
                helper.make_node(INT8_PRODUCT, operands, [out], domain="com.microsoft"),
            ]
        step = np.abs(weight).max(axis=0) / _MOST_WEIGHT + 1e-12
        constants |= {f"{out}.weight": np.rint(weight / step).astype(np.int8), f"{out}.step": step}
    used = {name for node in nodes for name in node.input}
    kept = [one for one in model.graph.initializer if one.name in used]
    added = [numpy_helper.from_array(value, name) for name, value in constants.items() if name in used]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept + added)
    opsets = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


def _channel_peaks(model: onnx.ModelProto, names: list[str], samples: np.ndarray) -> dict[str, np.ndarray]:
    """The largest size that each channel of these tensors reaches on the samples."""
    if not names:
        return {}
    outputs = len(model.graph.output)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = open_session(model.SerializeToString())
    del model.graph.output[outputs:]
    peaks = dict.fromkeys(names, np.zeros(1, np.float32))
    for sample in samples:
        for name, values in zip(names, session.run(names, {model.graph.input[0].name: sample}), strict=True):
            peaks[name] = np.maximum(peaks[name], np.abs(values).reshape(-1, values.shape[-1]).max(axis=0))
    return peaks
