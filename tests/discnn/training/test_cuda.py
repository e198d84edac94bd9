import numpy as np
import pytest
import torch

import discnn
from discnn.data import prefetch
from discnn.data.batches import Batches
from discnn.data.dataset import load_data
from discnn.models.inputs import as_tensor
from discnn.training.distributed import World
from discnn.training.optimizer import build_optimizer
from discnn.training.step import TrainingStep
from discnn.training.trainer import new_model
from eval.experiment import train
from tests.toys import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("share_of_memory", [0, 0.4], ids=["prefetched", "resident"])
def test_a_step_gets_the_stores_images_and_never_waits_for_the_device(toys, monkeypatch, share_of_memory):
    monkeypatch.setattr(prefetch, "_SHARE_OF_FREE_MEMORY", share_of_memory)
    data, settings = load_data(toys, tiny(device="cuda", tie_waits=True, share_views=False))
    model = new_model(data, settings)
    batches, optimizer = Batches(data, model.labels, settings), build_optimizer(model.network, settings.train)
    stepper = TrainingStep(model, optimizer, batches, data.store.images, World())
    assert torch.equal(stepper.prefetcher[0][1].cpu(), as_tensor(data.store.images[batches[0].rows]))
    stepper(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        stepper(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_compiled_network_learns(toys, tmp_path):
    run = train(toys, tmp_path, tiny(device="cuda", compile=True, steps=40, lr=0.02))
    assert run.read_metrics()["category_accuracy"] > 0.9


@pytest.mark.parametrize(
    "changes",
    [
        {"precision": "fp16"},
        {"object_code": True, "pooled_stages": [1, 2], "erase_pose": True},
        {"method": "pooled", "seen": 12, "objective": "crm", "seen_bonus": 1},
        {"method": "separate", "seen": 12, "objective": "group-dro"},
        {"method": "tied", "seen": 12, "spare_unseen": True},
        {"backbone": "alexnet", "width": 1, "size": 99, "lr": 0.001, "share_views": True},
    ],
    ids=lambda changes: "-".join(map(str, changes.values())),
)
def test_a_run_on_the_gpu_gives_the_same_codes_on_the_cpu(toys, tmp_path, changes):
    run = train(toys / "views.csv", tmp_path, tiny(**{"device": "cuda", "precision": "bf16", "steps": 20} | changes))
    paths = list(run.read_manifest()["path"])
    there, here = (discnn.load(run.folder, device=device).embed(paths) for device in ("cuda", "cpu"))
    for ours, exact in ((there.identity, here.identity), (there.pose, here.pose)):
        assert np.linalg.norm(ours - exact) < 0.01 * np.linalg.norm(exact)
