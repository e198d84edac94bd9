"""Places where a library does something other than one would assume."""

import sqlite3
from pathlib import PureWindowsPath

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from discnn.config.settings import TrainSettings
from discnn.gallery.database import sqlite_address
from discnn.models.backbones.hugging_face import describe
from discnn.models.backbones.weight_names import portable_weights
from discnn.models.heads import Labels
from discnn.models.model import Model
from discnn.models.topologies import Network
from discnn.recipes import resolve
from discnn.training.optimizer import build_optimizer
from pairs.errors import InputError
from pairs.images import read_mask
from tests.discnn.models.test_own_pipelines import ours, publish


def test_weights_trained_from_a_bf16_checkpoint_are_not_rounded_on_loading(tmp_path):
    transformers.AutoModel.from_pretrained(publish("dinov2", tmp_path)).bfloat16().save_pretrained(tmp_path)
    trained, opened = ours(str(tmp_path)).network, ours(str(tmp_path)).network
    for weights in trained.parameters():
        weights.data += 1e-4
    opened.load_state_dict(portable_weights(trained))
    torch.testing.assert_close(opened.state_dict(), trained.state_dict(), atol=0, rtol=0)


def test_momentum_starts_at_zero_when_the_scaler_skips_the_first_step():
    layer, scaler = torch.nn.Linear(4096, 1, bias=False), torch.amp.GradScaler("cpu")
    optimizer, before = build_optimizer(layer, TrainSettings(lr=0.1, weight_decay=0)), layer.weight.detach().clone()
    for slope in (torch.inf, 1):
        optimizer.zero_grad()
        scaler.scale((slope * layer.weight).sum()).backward()
        [torch.full((4096,), 777.0) for _ in range(20)]  # what the allocator hands out next
        scaler.step(optimizer)
        scaler.update()
    torch.testing.assert_close(layer.weight.detach(), before - 0.1)


def test_a_palette_of_labels_is_read_by_its_numbers(tmp_path):
    labels = np.pad(np.pad(np.ones((4, 4), np.uint8), 1, constant_values=255), 2)
    image = Image.fromarray(labels)
    image.putpalette([0, 0, 0, 128, 0, 0, *[0] * 759, 224, 224, 192])
    image.save(tmp_path / "voc.png")
    assert (read_mask(tmp_path / "voc.png") == (labels == 1)).all()


def test_the_pixel_scale_is_what_the_processor_does_and_bgr_is_refused(tmp_path):
    for family in ("EfficientNet", "MobileViT"):
        getattr(transformers, f"{family}Config")().save_pretrained(tmp_path / family)
        getattr(transformers, f"{family}ImageProcessor")().save_pretrained(tmp_path / family)
    assert '"mean": [0.5, 0.5, 0.5], "std": [0.25, 0.25, 0.25]' in describe(str(tmp_path / "EfficientNet"))[1]
    with pytest.raises(InputError, match="BGR"):
        describe(str(tmp_path / "MobileViT"))


@torch.no_grad()
def test_swins_patches_come_channels_last(monkeypatch):
    create, small = timm.create_model, {"embed_dim": 8, "depths": (1,) * 4, "num_heads": (1,) * 4}
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create(name, **options | small))
    settings = resolve("quick", backbone="swin_tiny_patch4_window7_224", size=224)
    model = Model(Network(settings, Labels(["a"])), Labels(["a"]), settings)
    middle, last = model(np.zeros((1, 224, 224, 3), np.uint8), patch_tokens=True).patch_tokens
    assert middle.shape == (1, 14, 14, 32) and last.shape == (1, 7, 7, 64)


def test_sqlite_takes_the_address_of_a_windows_share():
    address = sqlite_address(PureWindowsPath("//no-such-folder/share/gallery.sqlite"))
    with pytest.raises(sqlite3.OperationalError, match="unable to open"):  # and not "invalid uri authority"
        sqlite3.connect(f"{address}?mode=ro", uri=True)
