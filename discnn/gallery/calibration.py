"""The threshold of confidence at which a precision holds on new photographs.

The answers are read from the surest down, as a sequential test (Wald's, with a mixture of two alternatives) of whether
they are right more often than asked. By Ville's inequality, the chance that it passes at any threshold whose true
precision is too low is at most ``RISK``. So the lowest threshold that passes can be taken.
"""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from discnn.gallery.confidence import DEFAULT_THRESHOLD
from pairs.errors import InputError

RISK = 0.1
LEAST_ANSWERED = 0.1
MOST_PHOTOGRAPHS = 5000
_ALTERNATIVES = np.array([[0.1], [0.5]])  # error rates, as shares of the one that is allowed
_STILL_REFUSED = 0.95  # the share of unknown objects that a threshold below the default must leave as they were
_PRECISIONS = (0.99, 0.98, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5)


class Fit(NamedTuple):
    """A ``threshold``, and what it gives on the photographs that it was fitted on. A share of none is None."""

    threshold: float
    answered: float
    precision: float
    unknown_refused: float | None


def threshold(stored: dict[str, Any] | None) -> float:
    """The confidence from which an answer is known. A stale calibration can raise the default, but not lower it."""
    return max(stored["threshold"], 0 if stored["is_shown"] else DEFAULT_THRESHOLD) if stored else DEFAULT_THRESHOLD


def is_shown(total: np.ndarray | float, wrong: np.ndarray | float, precision: float) -> np.ndarray:
    """Whether so few ``wrong`` among ``total`` show that at least the share ``precision`` is right."""
    allowed = 1 - precision
    evidence = wrong * np.log(_ALTERNATIVES) + (total - wrong) * np.log((1 - _ALTERNATIVES * allowed) / precision)
    return logsumexp(evidence, axis=0, b=1 / len(_ALTERNATIVES)) >= -np.log(RISK)


def fewest_photographs(precision: float) -> int:
    """How many answers it takes to show a precision, if none is wrong."""
    return next(total for total in count(1) if is_shown(total, 0, precision).all())


def check(photographs: int, precision: float) -> None:
    if not 0.5 <= precision <= 0.999:
        raise InputError(f"--precision must be from 0.5 to 0.999, such as 0.98, not {precision}.")
    if photographs > MOST_PHOTOGRAPHS:
        raise InputError(f"A calibration keeps up to {MOST_PHOTOGRAPHS:,} photographs, and these are {photographs:,}.")


def fit(answers: pd.DataFrame, precision: float, least_answered: float = LEAST_ANSWERED) -> Fit:
    """The lowest threshold that shows ``precision``. If there is none, the error says why.

    Args:
        answers: for each photograph, the answer's ``confidence``, whether it is ``right``, whether the photograph's
            object is ``in_gallery``, the ``confidence_without`` that object (NaN where nothing would be left), and
            the ``weight`` with which it counts, which is at most 1.
        precision: the share of known answers that are to be right. A name for an unknown object is wrong.
        least_answered: a threshold that answers a smaller share of the gallery's objects is refused.
    """
    check(len(answers), precision)
    shared = " The n boxes of an image, or frames of a video, count as the root of n." * any(answers["weight"] < 1)
    if answers["weight"].sum() < (fewest := fewest_photographs(precision)):
        raise InputError(
            f"{len(answers)} photographs are too few to show a precision of {precision}. It takes at least {fewest} "
            f"different ones that are not views in the gallery.{shared}{_within_reach(answers)}"
        )
    if not answers["right"].any():
        raise InputError("No photograph was named rightly. Check that their folders carry the gallery's object names.")
    if (lowest := _lowest_shown(answers, precision)) is None:
        sure = answers[answers["confidence"] >= _floor(answers)]
        raise InputError(
            f"These photographs do not show a precision of {precision} at any threshold. That takes {fewest} sure "
            f"answers with no mistake, or more with a few. Here {len(sure)} are sure enough, and "
            f"{(~sure['right']).sum()} of them are wrong.{shared}{_within_reach(answers)}"
        )
    found = _outcome(answers, lowest)
    if found.answered < least_answered:
        raise InputError(
            f"At a precision of {precision} the gallery would answer only {found.answered:.1%} of the photographs of "
            "its objects. Ask for less, or pass --force to keep that."
        )
    return found


def _outcome(answers: pd.DataFrame, threshold: float) -> Fit:
    known, own = answers["confidence"] >= threshold, answers["in_gallery"]
    refused = None if own.all() else float(1 - known[~own].mean())
    return Fit(threshold, float(known[own].mean()), float(answers["right"][known].mean()), refused)


def refit(answers: pd.DataFrame, precision: float, old: float, is_fair: bool) -> tuple[float, bool]:
    """The threshold after the gallery has changed, and whether the photographs still show the precision.

    Where they do not, or are no longer a fair sample, the ``old`` one rises until they at least reach it.
    """
    if answers.empty:
        return old, False
    if is_fair and (shown := _lowest_shown(answers, precision)) is not None:
        return shown, True
    thresholds, total, wrong = _tallies(answers, max(old, DEFAULT_THRESHOLD))
    reached = thresholds[total - wrong >= precision * total - 1e-9]
    return float(reached[-1] if len(reached) else np.nextafter(thresholds[0], 2)), False


def _lowest_shown(answers: pd.DataFrame, precision: float) -> float | None:
    thresholds, total, wrong = _tallies(answers, _floor(answers))
    passed = thresholds[is_shown(total, wrong, precision)]
    return float(passed[-1]) if len(passed) else None


def _tallies(answers: pd.DataFrame, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each threshold that makes a difference, down to ``floor``, with how many answers reach it and are wrong."""
    thresholds = np.unique([floor, *answers["confidence"][answers["confidence"] > floor]])[::-1]
    return thresholds, _reaching(answers, thresholds), _reaching(answers[~answers["right"]], thresholds)


def _reaching(answers: pd.DataFrame, thresholds: np.ndarray) -> np.ndarray:
    """The weight of the answers whose confidence reaches each threshold."""
    surest = answers.sort_values("confidence", ascending=False)
    return np.append(0, surest["weight"].cumsum())[np.searchsorted(-surest["confidence"], -thresholds, "right")]


def _floor(answers: pd.DataFrame) -> float:
    """The lowest threshold that is shown to accept hardly more unknown objects than the default does.

    The photographs of unknown objects must show that. They may all be easy ones, so the others must show it too, each
    answered as if the gallery lacked its object.
    """
    own = answers[answers["in_gallery"]]
    lower = np.unique(own["confidence"][own["right"] & (own["confidence"] < DEFAULT_THRESHOLD)])
    without = own.assign(confidence=own["confidence_without"]).dropna(subset="confidence")
    for unknown in [answers[~answers["in_gallery"]], *([without] if len(without) else [])]:
        more = _reaching(unknown[unknown["confidence"] < DEFAULT_THRESHOLD], lower)
        lower = lower[is_shown(unknown["weight"].sum(), more, _STILL_REFUSED)]
    return float(lower.min(initial=DEFAULT_THRESHOLD))


def _within_reach(answers: pd.DataFrame) -> str:
    shown = (one for one in _PRECISIONS if len(answers) and _lowest_shown(answers, one) is not None)
    best = next(shown, None)
    return " Bring more photographs" + (f", or ask for --precision {best}, which these do show." if best else ".")
