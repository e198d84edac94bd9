"""Equation 1 of the disCNN paper, term by term:

    L = L(category) + lambda1 L(transformation) + lambda2 ||identity(left) - identity(right)||

Each term is a mean over the samples that have its label, so pairs without a category and single images
without a partner can share a batch.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from discnn.network import Outputs
from discnn.settings import LossSettings

UNLABELLED = -1
# The root of zero has no gradient. The authors clamp at the same value.
_SMALLEST_SQUARE = 1e-6


class Targets(NamedTuple):
    """``category`` and ``pose`` are (images,); the others are (pairs,). -1 stands for no label."""

    category: Tensor
    pose: Tensor
    left: Tensor
    right: Tensor
    transformation: Tensor


def masked_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over labelled samples. With none it is zero, and the head still gets a gradient (of zero)."""
    total = functional.cross_entropy(logits.float(), labels, ignore_index=UNLABELLED, reduction="sum")
    return total / (labels != UNLABELLED).sum().clamp(min=1)


def identity_tie(left: Tensor, right: Tensor) -> Tensor:
    """The mean Euclidean distance, unsquared, between two (pairs, units) identity codes."""
    squares = (left.float() - right.float()).square().sum(dim=1)
    return squares.clamp(min=_SMALLEST_SQUARE).sqrt().sum() / max(len(squares), 1)


def _classifications(outputs: Outputs, targets: Targets) -> dict[str, tuple[Tensor, Tensor]]:
    tasks = {
        "category": (outputs.category_logits, targets.category),
        "transformation": (outputs.transformation_logits, targets.transformation),
        "pose": (outputs.pose_logits, targets.pose),
    }
    return {name: (logits, labels) for name, (logits, labels) in tasks.items() if logits is not None}


def loss_terms(outputs: Outputs, targets: Targets, tie: bool = True) -> dict[str, Tensor]:
    """Each term before its weight: one for each head that exists, and the tie."""
    terms = {name: masked_cross_entropy(*task) for name, task in _classifications(outputs, targets).items()}
    if tie:
        terms["tie"] = identity_tie(outputs.identity[targets.left], outputs.identity[targets.right])
    return terms


def weighted(terms: dict[str, Tensor], settings: LossSettings) -> dict[str, Tensor]:
    weights = {
        "category": 1.0,
        "transformation": settings.transformation_weight,
        "tie": settings.tie_weight,
        "pose": settings.pose_weight,
    }
    return {name: weights[name] * term for name, term in terms.items()}


def total_loss(terms: dict[str, Tensor], settings: LossSettings) -> Tensor:
    return torch.stack(list(weighted(terms, settings).values())).sum()


def accuracies(outputs: Outputs, targets: Targets) -> dict[str, float]:
    """Each head's share of right answers, for the heads that have a label in this batch."""
    return {
        name: (logits.argmax(dim=1) == labels)[labels != UNLABELLED].float().mean().item()
        for name, (logits, labels) in _classifications(outputs, targets).items()
        if (labels != UNLABELLED).any()
    }
