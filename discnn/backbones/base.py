"""What every backbone provides."""

from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class Backbone:
    """``stages`` runs from scaled pixels (images, 3, size, size) to the top layer (images, features).

    Its children are ``stem``, ``stage1``, ``stage2`` ... or else one ``body``, and then ``top``. ``layers`` maps
    a name to a path within ``stages`` for each layer whose neurons are scored, the last convolutional one last.
    """

    stages: nn.Sequential
    features: int
    layers: dict[str, str]
    # Pixels at 0-255 are divided by their standard deviation, except where a paper leaves them as they are.
    standardise: bool = True
    # The spread of the heads' first weights, or None for PyTorch's own.
    head_std: float | None = None
