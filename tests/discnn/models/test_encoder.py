"""The encoder in torch and in ONNX Runtime, against transformers' own outputs and against each other."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import onnxruntime
import pytest
import torch
import transformers as tf

from discnn.metrics.search import unit
from discnn.models.conversion import convert, patterns
from discnn.models.onnx_encoder import OnnxEncoder, open_session
from discnn.models.pretrained import load_pretrained
from tests.discnn.models.test_own_pipelines import SQUARE, VISION, publish

CROPS = patterns(32, 6)


def arrays(found):
    return found.identity, *found.patch_tokens


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    torch.manual_seed(0)
    tf.Dinov2Model(tf.Dinov2Config(**VISION | {"num_hidden_layers": 3})).save_pretrained(folder)
    tf.ViTImageProcessor(size=SQUARE).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def int8(hub):
    return convert(load_pretrained(hub, "cpu"))


@torch.no_grad()
def their_outputs(folder):
    pixels = tf.AutoImageProcessor.from_pretrained(folder)(list(CROPS), return_tensors="pt")
    return tf.AutoModel.from_pretrained(folder)(**pixels, output_hidden_states=True)


def test_a_transformers_tokens_are_its_hidden_states_without_the_class_token(hub):
    theirs = their_outputs(hub)
    second, last = (one[:, 1:].reshape(6, 4, 4, 16) for one in (theirs.hidden_states[2], theirs.last_hidden_state))
    whole, cut = (load_pretrained(hub, "cpu", depth)(CROPS, patch_tokens=True) for depth in (None, 2))
    expected = theirs.pooler_output, second, last, second, second
    for ours, wanted in zip((*arrays(whole), *cut.patch_tokens), expected, strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-4)


def test_a_convolutional_networks_tokens_are_its_last_two_stages(tmp_path):
    tf.ViTImageProcessor(size=SQUARE).save_pretrained(folder := publish("convnext", tmp_path))
    tokens = load_pretrained(folder, "cpu")(CROPS, patch_tokens=True).patch_tokens
    for ours, wanted in zip(tokens, their_outputs(folder).hidden_states[-2:], strict=True):
        np.testing.assert_allclose(ours, wanted.movedim(1, -1), atol=1e-4)


def test_onnx_runtime_agrees_with_torch(hub, int8):
    ours, exact = OnnxEncoder(int8), load_pretrained(hub, "cpu")
    assert ours.is_int8 and (ours.framing, ours.units) == (exact.framing, exact.units)
    for rounded, wanted in zip(arrays(ours(CROPS, True)), arrays(exact(CROPS, True)), strict=True):
        assert (unit(rounded) * unit(wanted)).sum(axis=-1).min() > 0.98
    assert np.array_equal(ours.encode(CROPS, np.array([4, 1])).identity, ours(CROPS).identity[[4, 1]])


@pytest.mark.parametrize("runtime", ["torch", "onnx"])
def test_no_result_depends_on_the_batch_or_on_threads(hub, int8, runtime):
    encoders = [load_pretrained(hub, "cpu")] * 2 if runtime == "torch" else [OnnxEncoder(int8, n) for n in (3, 1)]
    together = encoders[0](CROPS, patch_tokens=True)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda crop: arrays(encoders[1](crop[None], patch_tokens=True)), [*CROPS] * 5))
    for ours, wanted in zip(zip(*alone, strict=True), arrays(together), strict=True):
        tolerance = 1e-4 if runtime == "torch" else 0
        np.testing.assert_allclose(np.concatenate(ours), np.concatenate([wanted] * 5), rtol=0, atol=tolerance)


def test_a_gpu_is_asked_for_unless_the_model_is_in_int8(int8, monkeypatch):
    both = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider", *both])
    with mock.patch.object(onnxruntime, "InferenceSession") as session:
        for model in (b"float32", int8):
            open_session(model)
    assert [call.kwargs["providers"] for call in session.call_args_list] == [both, both[1:]]
