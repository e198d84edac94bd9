"""The speed baselines: both papers as one would first write them in PyTorch.

A DataLoader decodes JPEGs, the layers are stock, the precision is fp32, and each stream has its own call.
"""

import os
from collections.abc import Callable

import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import models, transforms


class Images(Dataset):
    """Each sample is some paths and some labels."""

    def __init__(self, samples: list[tuple], size: int) -> None:
        self.samples = samples
        steps = [transforms.Resize((size, size)), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, place: int) -> list:
        sample = self.samples[place]
        return [self.transform(Image.open(part).convert("RGB")) if isinstance(part, str) else part for part in sample]


def alexnet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 96, 11, stride=4), nn.ReLU(True), nn.MaxPool2d(3, 2), nn.LocalResponseNorm(5)),
        *(nn.Conv2d(96, 256, 5, padding=2, groups=2), nn.ReLU(True), nn.MaxPool2d(3, 2), nn.LocalResponseNorm(5)),
        *(nn.Conv2d(256, 384, 3, padding=1), nn.ReLU(True)),
        *(nn.Conv2d(384, 384, 3, padding=1, groups=2), nn.ReLU(True)),
        *(nn.Conv2d(384, 256, 3, padding=1, groups=2), nn.ReLU(True), nn.MaxPool2d(3, 2), nn.Flatten()),
        *(nn.Linear(9216, 1024), nn.ReLU(True), nn.Dropout(), nn.Linear(1024, 1024), nn.ReLU(True), nn.Dropout()),
    )


def discnn(samples: list[tuple], batch: int, device: torch.device) -> Callable[[], None]:
    """A function that takes one step. A sample is two paths, a category and a transformation."""
    categories, changes = (1 + max(sample[place] for sample in samples) for place in (2, 3))
    parts = nn.ModuleList([alexnet(), nn.Linear(512, categories), nn.Linear(1024, changes)]).to(device)
    trunk, category_head, change_head = parts

    def loss(left: torch.Tensor, right: torch.Tensor, category: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
        (identity, pose), (other_identity, other_pose) = trunk(left).chunk(2, 1), trunk(right).chunk(2, 1)
        return (
            cross_entropy(category_head(identity), category)
            + cross_entropy(change_head(torch.cat([pose, other_pose], 1)), change)
            + 0.1 * (identity - other_identity).square().sum(1).clamp(min=1e-6).sqrt().mean()
        )

    optimizer = torch.optim.SGD(parts.parameters(), 0.001, momentum=0.9, weight_decay=5e-4)
    return _training_step(Images(samples, 227), batch, device, loss, optimizer)


def resnet(samples: list[tuple], batch: int, device: torch.device, separate: bool) -> Callable[[], None]:
    """The same for Shared or Separate. A sample is a path, a category and a pose."""
    categories, poses = (1 + max(sample[place] for sample in samples) for place in (1, 2))
    outputs = [categories, poses] if separate else [categories + poses]
    networks = nn.ModuleList(models.resnet18(num_classes=count) for count in outputs).to(device)

    def loss(images: torch.Tensor, category: torch.Tensor, pose: torch.Tensor) -> torch.Tensor:
        logits = torch.cat([network(images) for network in networks], 1)
        return cross_entropy(logits[:, :categories], category) + cross_entropy(logits[:, categories:], pose)

    return _training_step(Images(samples, 224), batch, device, loss, torch.optim.Adam(networks.parameters()))


def _training_step(
    images: Images, batch: int, device: torch.device, loss: Callable, optimizer: torch.optim.Optimizer
) -> Callable[[], None]:
    endless = RandomSampler(images, replacement=True, num_samples=10**8)
    workers = min(os.cpu_count() or 1, 8)
    batches = iter(DataLoader(images, batch, sampler=endless, num_workers=workers, pin_memory=device.type == "cuda"))

    def step() -> None:
        optimizer.zero_grad()
        loss(*(part.to(device) for part in next(batches))).backward()
        optimizer.step()

    return step
