"""Some images of a dataset with one model's embeddings. Every score and every part of a report starts here."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from discnn.data.dataset import Data
from discnn.data.feature_cache import encode_rows
from discnn.models.encoder import Embeddings
from discnn.models.inference import EmbeddedImages
from discnn.models.model import Model
from pairs.manifest import column, label_indices
from pairs.schemes import Pairs


def object_groups(table: pd.DataFrame) -> np.ndarray:
    """A number for each row's object, for intervals to resample. An image with no object has one to itself."""
    objects = label_indices(column(table, "object"))
    return np.where(objects >= 0, objects, len(table) + np.arange(len(table)))


def class_column(table: pd.DataFrame) -> str | None:
    """What to group images by: categories, or else objects."""
    return next((name for name in ("category", "object") if column(table, name).nunique() > 1), None)


@dataclass(frozen=True)
class Views:
    """Some ``rows`` of a dataset. ``table``, ``embeddings`` and ``pairs`` count from 0 within them."""

    model: Model
    data: Data
    rows: np.ndarray
    known_embeddings: Embeddings | None = None

    @classmethod
    def of(cls, model: Model, data: Data, *splits: str) -> "Views":
        return cls(model, data, np.flatnonzero(data.rows(*splits)))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.data.manifest.iloc[self.rows].reset_index(drop=True)

    @cached_property
    def embeddings(self) -> Embeddings:
        return self.known_embeddings or encode_rows(self.model, self.data.store, self.rows)

    @property
    def gallery(self) -> EmbeddedImages:
        return EmbeddedImages(self.table, self.embeddings)

    @cached_property
    def pairs(self) -> Pairs:
        place = np.full(len(self.data.manifest), -1)
        place[self.rows] = np.arange(len(self))
        kept = self.data.pairs.within(place >= 0)
        return replace(kept, left=place[kept.left], right=place[kept.right])

    def pair_embeddings(self, places: np.ndarray) -> np.ndarray:
        """Both pose embeddings of some ``pairs``, side by side."""
        return np.hstack([self.embeddings.pose[side[places]] for side in (self.pairs.left, self.pairs.right)])

    @cached_property
    def groups(self) -> np.ndarray:
        return object_groups(self.table)

    @property
    def class_column(self) -> str | None:
        return class_column(self.table)

    def only(self, *splits: str) -> "Views":
        """Those of some splits, without embedding them again."""
        keep = self.table["split"].isin(splits).to_numpy()
        return Views(self.model, self.data, self.rows[keep], self.embeddings.take(keep))
