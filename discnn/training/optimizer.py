"""The optimiser, and the learning rate as a function of the step."""

import math
from itertools import chain

import torch
from torch import nn

from discnn.config.settings import TrainSettings

_RATES_WITHOUT_EPOCHS = 20
_BACKBONE = ("trunk.", "identity_branch.", "pose_branch.")


def total_steps(settings: TrainSettings, steps_per_epoch: float) -> int:
    """The length of a run in steps, whether it was given in steps or in epochs."""
    return settings.steps or math.ceil((settings.epochs or 1) * steps_per_epoch - 1e-9)


def learning_rate(settings: TrainSettings, step: int, steps: int) -> float:
    """The rate at ``step`` (from 0) of ``steps``.

    ``log-linear`` holds one rate an epoch, from ``lr`` in the first to ``final_lr`` in the last. A run given
    in steps goes through the paper's twenty rates.
    """
    warmup = round(settings.warmup_share * steps)
    if settings.schedule == "log-linear":
        rates = settings.epochs or min(_RATES_WITHOUT_EPOCHS, steps)
        done = (step * rates // steps) / max(rates - 1, 1)
        rate = settings.lr * (settings.final_lr / settings.lr) ** done
    elif settings.schedule == "cosine":
        done = max(step - warmup, 0) / max(steps - warmup, 1)
        rate = settings.final_lr + (settings.lr - settings.final_lr) * (1 + math.cos(math.pi * done)) / 2
    else:
        rate = settings.lr
    return rate * min(1, (step + 1) / max(warmup, 1))


def build_optimizer(network: nn.Module, settings: TrainSettings) -> torch.optim.Optimizer:
    """SGD or AdamW over the trainable parameters. Weights decay; biases and BatchNorm's scales do not.

    Each group's ``lr_share`` is a factor on the learning rate.
    """
    groups: dict[tuple[float, bool], list[nn.Parameter]] = {(1.0, True): [], (1.0, False): []}
    for name, weights in network.named_parameters():
        if weights.requires_grad:
            share = settings.backbone_lr_share if name.startswith(_BACKBONE) else 1.0
            groups.setdefault((share, weights.ndim > 1), []).append(weights)
    parts = [
        {"params": weights, "weight_decay": settings.weight_decay * decays, "lr_share": share}
        for (share, decays), weights in groups.items()
    ]
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(parts, lr=settings.lr, betas=(settings.momentum, 0.999), fused=True)
    optimizer = torch.optim.SGD(parts, lr=settings.lr, momentum=settings.momentum, fused=True)
    # The fused step leaves its buffers uninitialised if fp16's scaler skips the first one.
    for weights in chain(*groups.values()) if settings.momentum else ():
        optimizer.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
    return optimizer
