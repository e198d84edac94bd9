"""Small heads on a frozen backbone's ``patch_features``. Each gives every patch an identity and a pose."""

from torch import Tensor, nn
from torch.nn import functional

from discnn.models.patch_features import CELLS, SCALE

EMBEDDING_UNITS = 128


class PatchHead(nn.Module):
    """Reads each patch alone, so it trains on samples of patches.

    It gives an identity embedding of length 1, the logit of belonging to the main object, and the place on the object.
    With ``separate``, identity and the other two share no layer, as in Madan et al.'s Separate network.
    """

    def __init__(self, units: int, width: int, separate: bool = False) -> None:
        super().__init__()
        self.trunks = nn.ModuleList(nn.Sequential(nn.Linear(units, width), nn.GELU()) for _ in range(1 + separate))
        self.identity, self.pose = nn.Linear(width, EMBEDDING_UNITS), nn.Linear(width, 4)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (..., units)."""
        scaled = features.float() / SCALE
        hidden = [trunk(scaled) for trunk in self.trunks]
        pose = self.pose(hidden[-1])
        return functional.normalize(self.identity(hidden[0]), dim=-1), pose[..., 0], pose[..., 1:]


class GridHead(nn.Module):
    """Reads a whole grid of patches through dilated convolutions, and answers for each quarter of a patch, a cell.

    It gives an embedding, and ``extra`` further values.
    """

    def __init__(self, units: int, width: int, embedding_units: int, extra: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.first = nn.Linear(units, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 3, padding=step, dilation=step))
            for step in dilations
        )
        self.norm = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU())
        self.last = nn.Linear(width, CELLS**2 * (embedding_units + extra))
        self._embedding_units = embedding_units

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From (images, rows, columns, units) to two of (images, cell rows, cell columns, ...)."""
        hidden = self.first(features.float() / SCALE).permute(0, 3, 1, 2)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        cells = self.last(self.norm(hidden).permute(0, 2, 3, 1)).unflatten(3, (CELLS, CELLS, -1))
        cells = cells.transpose(2, 3).flatten(3, 4).flatten(1, 2)
        return cells[..., : self._embedding_units], cells[..., self._embedding_units :]
