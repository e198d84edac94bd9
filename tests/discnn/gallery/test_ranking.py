"""The rules of re-ranking, on hand-made evidence."""

import pytest

from discnn.gallery.confidence import confidence
from discnn.gallery.heads import Verdict
from discnn.gallery.matching import Match
from discnn.gallery.ranking import rank, with_head
from discnn.gallery.search import Hit
from discnn.gallery.storage import View


def ranked(*objects, shows=lambda photograph, cut_out: False):
    """Each object is a name and its views, as (is cut out, similarity, verified)."""
    nearest, matches = [], {}
    for name, *views in objects:
        nearest.append([])
        for is_cut_out, similarity, verified in views:
            view = View(len(matches) + 1, name, None, "", is_cut_out, len(matches), None)
            matches[view.id] = Match(0, 0, 0, verified=verified, has_surroundings=not is_cut_out)
            nearest[-1].append((Hit(view.row, is_cut_out, similarity, similarity), view))
    return rank(nearest, lambda view: matches[view.id], shows)


def names(candidates):
    return [one.view.object for one in candidates]


@pytest.mark.parametrize(("verified", "photograph", "winner"), [(1, 0.8, "juice"), (0, 0.8, "milk"), (1, 1.4, "milk")])
def test_an_added_photograph_wins_only_where_no_studio_view_explains_the_picture_as_well(verified, photograph, winner):
    found = ranked(("milk", (False, photograph, 0), (True, 0.2, 0)), ("juice", (True, 0.5, verified)))
    assert names(found)[0] == winner


def test_a_photograph_of_its_studio_views_print_does_not_win_a_blurred_picture_by_its_surroundings():
    objects = ("milk", (False, 0.8, 0), (True, 0.2, 0)), ("juice", (True, 0.5, 0))
    found = ranked(*objects, shows=lambda photograph, cut_out: (photograph, cut_out) == (1, 2))
    assert names(found) == ["juice", "milk"]


def test_a_verified_photograph_of_another_side_wins_whatever_other_objects_were_corrected():
    objects = ("milk", (False, 0.5, 2), (True, 0.2, 0)), ("juice", (True, 0.5, 0))
    assert names(ranked(*objects, shows=lambda *_: True))[0] == "milk"


def test_an_object_that_has_only_photographs_is_not_held_back():
    assert names(ranked(("milk", (False, 0.8, 0)), ("juice", (True, 0.5, 1)))) == ["milk", "juice"]


def test_the_head_orders_trained_objects_and_leaves_a_later_one_its_chance():
    before = ranked(("old", (True, 0.5, 0.5)), ("sibling", (True, 0.55, 0)), ("later", (True, 0.58, 0)))
    after = with_head(before, Verdict({"old": 0.2, "sibling": 0.6}, 0.1, last_view=2, others=0))
    assert names(after) == ["sibling", "later", "old"]
    assert [one.score for one in after] == pytest.approx([0.6, 0.58, 0.45])
    before = ranked(("old", (True, 0.5, 0.5)), ("later", (True, 0.61, 0)))
    assert names(with_head(before, Verdict({"old": 0.9, "later": 0}, 0.1, last_view=1, others=0)))[0] == "later"


def test_the_head_has_no_say_on_things_without_print():
    before = ranked(("lime", (True, 0.6, 0)), ("kiwi", (True, 0.55, 0)))
    assert with_head(before, Verdict({"lime": 0.1, "kiwi": 0.9}, 0.1, last_view=2, others=0)) is before


def test_a_middling_cosine_needs_many_keypoints_unless_the_head_had_few_scenes_an_object():
    def sure(verified, is_thorough=True, none=0.1):
        [one] = ranked(("milk", (True, 0.9, verified)))
        verdict = Verdict({"milk": 0.33}, none, 1, 0, is_thorough)
        return confidence(with_head([one._replace(match=one.match._replace(colour=0.8))], verdict)).value

    assert max(sure(1), sure(1, False, none=0.4)) < 0.5 < 0.9 < min(sure(3), sure(1, False))


def test_a_mesh_among_the_candidates_does_not_make_fruit_unknown():
    kiwi, bolt = ranked(("kiwi", (True, 0.9, 0)), ("bolt", (True, 0.1, 0)))
    both = [kiwi._replace(match=kiwi.match._replace(colour=0.8)), bolt._replace(view=bolt.view._replace(rotation=(1,)))]
    assert confidence(with_head(both, Verdict({"kiwi": 0.38, "bolt": 0}, 0.1, 2, 0))).value > 0.9


def test_a_low_cosine_denies_an_answer_unless_a_whole_photograph_gave_it():
    def sure(is_cut_out, cosine=None):
        [one] = ranked(("milk", (is_cut_out, 0.9, 2)))
        alone = [one._replace(match=one.match._replace(colour=0.8))]
        return confidence(with_head(alone, cosine and Verdict({"milk": cosine}, 0.1, 1, 0)))

    assert sure(True, 0.1).value < 0.1 and "training" in sure(True, 0.1).doubt and sure(True, 0.6).value > 0.95
    assert sure(False, 0.1) == sure(False)
