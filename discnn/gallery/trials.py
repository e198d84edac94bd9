"""Trying whether a labelled photograph would help as a view, on a temporary copy of the gallery."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from discnn.gallery import adding, export, sources
from discnn.gallery.features import Features
from discnn.gallery.incoming import Incoming
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import transaction
from pairs.cpus import map_on_cores
from pairs.errors import InputError
from pairs.images import Picture
from pairs.io.progress import progress

MOST_PHOTOGRAPHS = 200


class Trial(NamedTuple):
    """What adding a photograph did to the answers for so many other ``photographs``.

    ``harmed`` names the objects that then had fewer right names, or more wrong names that were trusted.
    """

    photographs: int
    better: int
    worse: int
    harmed: list[str]

    @property
    def helps(self) -> bool:
        return self.better > self.worse and not self.harmed


def compared(before: pd.DataFrame, after: pd.DataFrame) -> Trial:
    """Each table has the same photographs' ``object``, and whether the answer was ``right`` and ``known``.

    From best to worst, an answer is right and known, right but refused, wrong and refused, or wrong and known.
    """
    merits = [np.where(one["right"], 2 + one["known"], 1 - one["known"]) for one in (before, after)]
    gains = pd.DataFrame({f"at least {least}": 1 * (merits[1] >= least) - (merits[0] >= least) for least in (1, 2)})
    is_harmed = (gains.groupby(before["object"].to_numpy()).sum() < 0).any(axis=1)
    better, worse = int((merits[1] > merits[0]).sum()), int((merits[1] < merits[0]).sum())
    return Trial(len(before), better, worse, is_harmed.index[is_harmed].tolist())


def try_adding(folder: Path, answers: pd.DataFrame, rows: Sequence[int]) -> dict[int, Trial]:
    """Add each of these ``rows`` of an ``Evaluation``'s answers in turn, and keep it for the next if it helps.

    Each row must be a whole image file. The other photographs are encoded once, and the threshold stays as it is.
    """
    table = _witnesses(answers, rows)
    if table.empty or not len(rows):
        return {}
    recognizer, trials = Recognizer(), {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        copy = Path(temporary, "gallery")
        with transaction(folder) as store:
            export.export(store, copy, paths=True)
            read = map_on_cores(lambda one: recognizer.features(store, one[1]), sources.pictures(table, "Reading"))
            asked = [(table["object"][row], picture, features) for (row, picture), features in read]
        before = _answered(copy, recognizer, asked)
        for row in rows:
            try:
                with transaction(copy, write=True) as store:
                    source = Incoming(answers["path"][row], answers["object"][row])
                    added = adding.add(store, recognizer, [source], replace=False)["added"]
            except InputError:  # the command would be refused too, as for another object's view
                continue
            if not added:
                continue
            trials[row] = compared(before, after := _answered(copy, recognizer, asked))
            if trials[row].helps:
                before = after
            else:
                with transaction(copy, write=True) as store:
                    store.undo()
    return trials


def _witnesses(answers: pd.DataFrame, rows: Sequence[int]) -> pd.DataFrame:
    """The photographs to judge by. Of too many, half are of objects that have or are mistaken for those of ``rows``."""
    tried = answers.loc[list(rows)]
    others = answers[~answers["digest"].isin(tried["digest"])].sample(frac=1, random_state=0)
    names = {*tried["object"], *tried["guess"]}
    near = others[others["object"].isin(names) | others["guess"].isin(names)][: MOST_PHOTOGRAPHS // 2]
    return pd.concat([near, others.drop(near.index)])[:MOST_PHOTOGRAPHS].sort_index().reset_index(drop=True)


def _answered(folder: Path, recognizer: Recognizer, asked: Sequence[tuple[str, Picture, Features]]) -> pd.DataFrame:
    with transaction(folder) as store, progress("Checking the advice", len(asked)) as bar:
        found = []
        with closing(map_on_cores(lambda one: recognizer.ranking(store, *one[1:])(1, None), asked)) as results:
            for (truth, *_), ranked in results:
                answer = recognizer.answer(store, ranked, 1)
                found.append({"object": truth, "right": answer.object == truth, "known": answer.known})
                bar.advance()
    return pd.DataFrame(found)
