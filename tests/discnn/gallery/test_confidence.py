"""What ``known`` takes, with no calibration, and with a model that the weights were not chosen on."""

import io
import json

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import discnn
from discnn.gallery import colour, keypoints, matching
from discnn.gallery.features import features_of
from discnn.gallery.storage import transaction
from pairs.images import Picture
from tests.discnn.gallery.shop import embeddings, new_gallery, photograph, studio
from tests.toys import save


def printed(seed, height=200, width=100):
    """A package with words and shapes on it."""
    rng = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), rng.integers(60, 220, 3), np.uint8)
    for mark in range(height * width // 600):
        place, paint = rng.integers(0, (width, height)).tolist(), rng.integers(0, 256, 3).tolist()
        if mark % 2:
            cv2.circle(pixels, place, int(rng.integers(4, 16)), paint, -1, cv2.LINE_AA)
        else:
            cv2.putText(pixels, "".join(map(chr, rng.integers(65, 91, 3))), place, 0, 0.6, paint, 2, cv2.LINE_AA)
    return pixels


def on(backdrop, pixels):
    scene, (top, left) = backdrop.copy(), (np.array(backdrop.shape[:2]) - pixels.shape[:2]) // 2
    scene[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
    return scene


WHITE, GREY = (np.full((240, 240, 3), value, np.uint8) for value in (255, 120))


@pytest.mark.parametrize("seeds", [[0], [0, 1, 2]])
def test_a_small_gallery_knows_its_own_and_refuses_others(tmp_path, seeds):
    gallery = new_gallery(tmp_path / "small", seeds)
    own = gallery.identify([photograph(seed, shot) for seed in seeds for shot in range(3)])
    others = gallery.identify(map(photograph, range(10, 30)))
    assert all(one.known and "reason" not in one for one in own) and len(own[0].candidates) == len(seeds)
    assert not any(one.known for one in others)


def test_an_unknown_answer_says_why_and_is_not_shown_turned(blank, tmp_path, command):
    blank.add(pd.DataFrame({"path": [save(tmp_path / "a.png", on(WHITE, printed(0)))], "object": "a", "azimuth": 0}))
    scenes = [printed(0), printed(0)[..., [1, 2, 0]], np.full((9, 9, 3), 99, np.uint8)]
    paths = [save(tmp_path / f"{number}.png", on(GREY, one)) for number, one in enumerate(scenes)]
    same, recoloured, other = command("identify", blank.folder, *paths)[1].splitlines()
    assert "  a  " in same and "rotation" in same and "rotation" not in recoloured + other
    assert "unknown" in recoloured and "unknown: nothing in the gallery is enough like it" in other


def test_twins_tie(shop):
    shop.add(studio(2) // 2 * 2, "twin")
    [answer] = shop.identify(photograph(2))
    assert not answer.known and answer.reason in ("a tie between p2 and twin", "a tie between twin and p2")


def test_a_box_of_another_shape_is_another_object(blank, tmp_path):
    can = printed(1)
    blank.add(on(WHITE, can), "can")
    shelf = save(tmp_path / "shelf.png", np.hstack([can] * 3))
    single, pack = blank.identify(pd.DataFrame({"path": shelf, "x0": 0, "y0": 0, "x1": [100, 300], "y1": 200}))
    assert single.known and pack.reason == "like can, but of another shape"


@pytest.mark.parametrize(("width", "is_known"), [(300, True), (330, False)], ids=["as photographed", "cropped"])
def test_only_a_cropped_view_tells_a_shape(blank, tmp_path, width, is_known):
    noise = np.random.default_rng(0).integers(0, 256, (200, width, 3), np.uint8)
    blank.add(on(noise, printed(1)), "can")
    box = pd.DataFrame({"path": [save(tmp_path / "can.png", printed(1))], "x0": 0, "y0": 0, "x1": 100, "y1": 200})
    assert blank.identify(box)[0].known == is_known


def test_a_shared_background_makes_no_object_known(blank):
    table = cv2.resize(np.random.default_rng(0).integers(0, 256, (30, 30, 1), np.uint8).repeat(3, axis=2), (240, 240))
    mine, *others = (printed(seed, 130, 100) // 2 + np.uint8(tint) for seed, tint in enumerate(127 * np.eye(3)))
    blank.add(on(table, mine), "mine")
    same, *others = blank.identify([np.roll(on(table, one), 5, axis=1) for one in (mine, *others)], points=True)
    assert same.known and all(len(one.candidates[0].points) > 20 and "nothing" in one.reason for one in others)


def test_matched_points_lie_where_the_product_does(blank):
    blank.add(on(WHITE, printed(0)), "box")
    points = np.array(blank.identify(np.roll(on(GREY, printed(0)), 36, axis=1), points=True)[0].candidates[0].points)
    assert len(points) > 20 and np.median(points[:, :2] - points[:, 2:], axis=0) == pytest.approx([0.15, 0], abs=0.005)


def test_a_photograph_on_the_views_backdrop_shares_its_setting(blank):
    view, mask = on(WHITE, printed(0)), on(np.zeros((240, 240), bool), np.ones((200, 100), bool))
    encoder = blank._recognizer.encoder
    with transaction(blank.folder) as store:
        own = features_of(encoder(store), Picture(view, mask))
    Image.fromarray(view).save(file := io.BytesIO(), "JPEG")
    reference, whole = (
        matching.reference(file.getvalue(), matching.pack(own), True),
        own._replace(outline=np.ones((1, 1), bool)),
    )
    settings = [
        matching.match(reference, matching.query(Picture(on(one, printed(1))), whole)).setting for one in (WHITE, GREY)
    ]
    assert settings == [1, 0]


def test_grey_images_are_verified_too(blank):
    """The model sees only colour, so it cannot tell these two apart."""
    views = [cv2.cvtColor(on(WHITE, printed(seed)), cv2.COLOR_RGB2GRAY) for seed in (4, 5)]
    turn = cv2.getRotationMatrix2D((120, 120), 12, 0.9)
    for view, name in zip(views, "ab", strict=True):
        blank.add(view, name)
    answers = blank.identify(cv2.warpAffine(view, turn, (240, 240), borderValue=255) for view in views)
    assert [(one.object, one.known) for one in answers] == [("a", True), ("b", True)]


def test_the_view_that_is_shown_is_the_one_that_decided(blank):
    blank.add(studio(0), "box")
    blank.add(photograph(1), "box")  # its other side
    shown = [one.candidates[0].view for one in blank.identify([photograph(0, 1), photograph(1, 1)])]
    assert shown == [view.id for view in blank.views()]


@settings(max_examples=10)
@given(st.integers(0, 99), st.floats(-180, 180), st.floats(0.7, 1.1), st.floats(-0.2, 0.2))
def test_keypoints_find_the_affine_map_and_little_between_different_prints(seed, degrees, scale, shear):
    view, true = on(WHITE, printed(seed)), cv2.getRotationMatrix2D((120, 120), degrees, scale)
    true = true @ [[1, shear, -120 * shear], [0, 1, 0], [0, 0, 1]]
    own, seen, other = (
        keypoints.detect(one, 256) for one in (view, cv2.warpAffine(view, true, (240, 240)), printed(seed + 100))
    )
    found, chance = keypoints.align(own, seen, 200), keypoints.align(own, other, 200)
    corners = np.array([[70, 20, 1], [170, 220, 1]]).T
    assert np.abs((found.affine - true) @ corners).max() < 4 and len(found.in_view) > 20
    assert chance is None or 3 * len(chance.in_view) < len(found.in_view)


def test_colour_measures_ignore_the_lamp_and_not_the_paint():
    pixels = np.vstack([printed(6).reshape(-1, 3), np.full((2000, 3), 240, np.uint8)])
    weights, warm = np.ones(len(pixels)), (pixels * [0.8, 0.7, 0.55]).astype(np.uint8)
    assert (
        colour.hue_distance(pixels, warm, weights) < 0.1 < 0.25 < colour.hue_distance(pixels, pixels[:, ::-1], weights)
    )
    first, second = np.random.default_rng(0).normal(size=(2, 50, 1))
    assert colour.correlation(first, second, np.ones(50)) == pytest.approx(
        np.corrcoef(first.T, second.T)[0, 1], abs=1e-3
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2)])
def test_slivers_and_flat_colours_get_a_finite_answer(shop, shape):
    shop.add(np.zeros((*shape, 3), np.uint8), "black")
    for value in (0, 255):
        assert 0 <= shop.identify(np.full((*shape, 3), value, np.uint8))[0].confidence <= 1


def test_answers_are_typed_and_a_gallery_is_a_collection(blank):
    assert len(blank) == 0 and blank
    assert blank.add([studio(0), photograph(0)], "Milk")["added"] == 2
    [answer] = blank.identify(photograph(0, 1))
    assert isinstance(answer, discnn.Answer) and json.loads(json.dumps(answer)) == answer
    assert (answer.object, answer.candidates[0].object, answer.rotation) == (answer["object"], "Milk", None)
    with pytest.raises(AttributeError):
        _ = answer.objcet
    assert (len(blank), list(blank), "milk" in blank, "tea" in blank) == (1, ["Milk"], True, False)
    assert "1 objects, 2 views" in repr(blank)
    assert blank.embed([studio(0), photograph(0)]) == pytest.approx(embeddings(blank)[-2:], abs=1e-3)
