"""How sure an answer is, and why it is not surer.

Confidence is the product of three chances, each a logistic function of evidence whose scale does not depend on the
model or on the gallery's size. A trained gallery has a fourth. docs/confidence.md says what the weights were chosen on.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from discnn.gallery.matching import PRINTED
from discnn.gallery.ranking import Ranked

DEFAULT_THRESHOLD = 0.7


class Confidence(NamedTuple):
    """A ``value`` from 0 to 1, and the greatest ``doubt`` as words that can follow "unknown:"."""

    value: float
    doubt: str


def confidence(candidates: list[Ranked]) -> Confidence:
    """Of the first of some candidates, which are best first."""
    best, *others = candidates
    match, name = best.match, best.view.object
    # Keypoints verify print and rigid texture, and templates verify renders. Fur and peel have only their embedding.
    # Any two objects look more alike in one setting, such as a studio, so there it takes more.
    shared = np.interp(match.setting, (0.45, 0.62), (0, 1))
    by_keypoints = 8 * match.verified - 4 - 8 * shared
    by_template = min(60 * best.fit - 19.5 - 14 * shared, 1.6)  # it fits any object of that shape, so it is never sure
    evidence = max(by_keypoints, by_template, 20 * best.likeness + 2 * match.colour - 13.2 - 4 * shared)
    is_alike = expit(evidence) * expit(13 - 40 * match.hollow)
    colour, shape = 4 * match.colour - 6 * match.hue_distance + 2.4, -20 * match.misshape
    is_same = expit(colour + shape)
    steepness, is_learned = 15, 1.0
    if best.cosine is not None and best.verdict:
        # The identity head's cosine can vouch for an object that has no print, and can deny one that shares its print.
        both, odds = is_alike * is_same, np.exp(10 * max(best.cosine - 0.35, 0))
        is_alike *= odds / (1 + both * (odds - 1))
        steepness = 20
        # Another flavour shares some print, and so gets a middling cosine and few keypoints. A mesh has no keypoints.
        is_printed = not best.view.rotation and any(one.match.verified >= PRINTED for one in candidates)
        usual = 0.45 - 0.1 * match.verified if is_printed else 0.26
        is_learned = expit(24 * (best.cosine - max(best.verdict.none, usual * best.verdict.is_thorough)))
    is_ahead = expit(steepness * (best.score - others[0].score)) if others else 1.0
    if is_alike < 0.5 or is_alike <= min(is_same, is_ahead, is_learned):
        doubt = "nothing in the gallery is enough like it"
    elif is_learned < min(is_same, is_ahead):
        doubt = f"like {name}, but not as training knows it"
    elif is_ahead < is_same:
        doubt = f"a tie between {name} and {others[0].view.object}"
    else:
        doubt = f"like {name}, but of another {'shape' if colour > 0 and shape < -1 else 'colour'}"
    return Confidence(float(is_alike * is_same * is_ahead * is_learned), doubt)
