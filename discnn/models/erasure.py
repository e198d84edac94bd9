"""Linear concept erasure: it removes from the identity embedding the directions that tell poses apart."""

import torch
from torch import Tensor, nn

# Enough for the twelve pose classes that azimuths give at most.
MOST_DIRECTIONS = 11


class PoseEraser(nn.Module):
    """Mean projection (Haghighatkhah et al., 2022): afterwards every pose class has the same mean embedding.

    It changes nothing in training, or before ``fit``.
    """

    centre: Tensor
    directions: Tensor

    def __init__(self, units: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(units))
        self.register_buffer("directions", torch.zeros(MOST_DIRECTIONS, units))

    def forward(self, embeddings: Tensor) -> Tensor:
        return (
            embeddings
            if self.training
            else embeddings - (embeddings - self.centre) @ self.directions.T @ self.directions
        )

    def fit(self, embeddings: Tensor, poses: Tensor) -> None:
        """From (images, units) embeddings that nothing was erased from, and their pose classes, (images,)."""
        means = torch.stack([embeddings[poses == pose].mean(dim=0) for pose in poses.unique()])
        strongest = torch.linalg.svd(means - means.mean(dim=0), full_matrices=False).Vh
        found = strongest[: min(len(means) - 1, MOST_DIRECTIONS, len(self.centre) // 2)]
        self.centre.copy_(embeddings.mean(dim=0))
        self.directions.zero_()[: len(found)] = found
