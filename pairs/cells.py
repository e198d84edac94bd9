"""Which cells of a category-pose grid are seen in training, and which are kept unseen.

A set of cells is balanced if every row holds the same number of them, and every column too. On a grid that
is not square this holds for the lines of the longer side, and those of the shorter side differ by one at most.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from pairs.errors import InputError, some

MAX_CELLS = 20_000
Purpose = Literal["any", "validation", "test"]


@dataclass(frozen=True)
class Cells:
    """Boolean (categories, poses) arrays: the unseen cells, and the seen ones at each level of diversity."""

    unseen: np.ndarray
    levels: dict[int, np.ndarray]

    def seen(self, count: int | None) -> np.ndarray:
        """The level with ``count`` cells, or the most diverse."""
        if count is not None and count not in self.levels:
            rows, columns = self.unseen.shape
            raise InputError(
                f"{count} seen cells cannot be balanced over this grid of {rows} categories and {columns} poses. "
                f"Give --seen one of: {some(self.levels, 100)}."
            )
        return self.levels[count or max(self.levels)]


def choose_cells(filled: np.ndarray, seed: int, purpose: Purpose = "any") -> Cells:
    """One cell in each row and column is unseen at every level.

    Args:
        filled: Which cells have images, (categories, poses).
        purpose: The ``validation`` cells are the same under every seed, and no seed draws its ``test`` cells among
            them. So settings that are chosen on the first have never been scored on the second.
    """
    if filled.size > MAX_CELLS:
        raise InputError(f"The grid has {filled.size:,} cells, and the limit is {MAX_CELLS:,}. Use fewer pose classes.")
    rng = np.random.default_rng([seed, 4])
    side = max(filled.shape)
    draw = rng.random(filled.shape)
    unseen = _balanced(filled, side, draw if purpose == "any" else np.random.default_rng(15).random(filled.shape))
    if purpose == "test" and unseen is not None:
        unseen = _balanced(filled & ~unseen, side, draw)
    # One set of costs for all levels makes each level mostly contain the one below.
    costs = rng.random(filled.shape)
    levels = {}
    if unseen is not None:
        for count in range(side, int(filled.sum()) - side + 1, side):
            if (seen := _balanced(filled & ~unseen, count, costs)) is not None:
                levels[count] = seen
    if unseen is None or not levels:
        raise InputError(
            f"The grid of {filled.shape[0]} categories and {filled.shape[1]} poses has only {filled.sum()} cells "
            "with both training and test images: too few to give every category and pose a seen and an unseen "
            "cell. Add images, or use fewer poses with --set pose_bins=N."
        )
    return Cells(unseen, levels)


def _balanced(allowed: np.ndarray, count: int, costs: np.ndarray) -> np.ndarray | None:
    """The cheapest balanced set of ``count`` allowed cells. It is a transportation problem, so this is quick."""
    rows, columns = allowed.shape
    sums = [sparse.kron(sparse.eye(rows), np.ones((1, columns))), sparse.kron(np.ones((1, rows)), sparse.eye(columns))]
    lines = [LinearConstraint(s, count // s.shape[0], -(-count // s.shape[0])) for s in sums]
    result = milp(costs.ravel(), constraints=lines, bounds=Bounds(0, allowed.ravel()), integrality=1)
    return result.x.reshape(allowed.shape) > 0.5 if result.success else None
