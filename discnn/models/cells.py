"""A prior over category-pose cells, for CRM, GroupDRO and calibrated stacking."""

import torch
from torch import Tensor, nn

from discnn.config.settings import LossSettings

# A logit that takes no share of a softmax. Minus infinity would turn a masked sum into NaN.
NEVER = -1e4


class CellPrior(nn.Module):
    """Joins the category and pose heads into one classifier of cells: logit(c, p) = a(c) + b(p) + bias(c, p).

    At test time the bias is ``seen_bonus`` on the seen cells, less CRM's extrapolated normaliser where there is one.

    Attributes:
        counts: The training images of each cell, (categories, poses).
        offsets: CRM's learned normaliser of each cell, B. Flat, so that it takes no weight decay.
        normalisers: CRM's extrapolated one, B*, (categories, poses). Zero under any other objective.
        log_weights: The logarithm of GroupDRO's weight on each cell, up to a constant.
    """

    counts: Tensor
    normalisers: Tensor
    log_weights: Tensor

    def __init__(self, categories: int, poses: int, settings: LossSettings) -> None:
        super().__init__()
        self.seen_bonus = settings.seen_bonus
        for name in ("counts", "normalisers", "log_weights"):
            self.register_buffer(name, torch.zeros(categories, poses))
        self.offsets = nn.Parameter(torch.zeros(categories * poses)) if settings.objective == "crm" else None

    def training_logits(self, category: Tensor, pose: Tensor) -> Tensor | None:
        """CRM's classifier of the seen cells, (images, categories, poses), from the two heads' logits."""
        if self.offsets is None:
            return None
        prior = (self.counts / self.counts.sum().clamp(min=1)).log().clamp(min=NEVER)
        return category.float()[:, :, None] + pose.float()[:, None] + prior - self.offsets.view_as(prior)

    def marginals(self, category: Tensor, pose: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of category and of pose, each summed over the other with all cells competing."""
        bias = self.seen_bonus * (self.counts > 0) - self.normalisers
        cells = category[:, :, None] + pose[:, None] + bias
        return cells.logsumexp(dim=2), cells.logsumexp(dim=1)


def wants_cell_prior(settings: LossSettings) -> bool:
    return settings.objective != "erm" or settings.seen_bonus != 0
