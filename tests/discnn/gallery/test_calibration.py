import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from discnn.gallery import calibration
from discnn.gallery.api import Gallery
from discnn.gallery.confidence import DEFAULT_THRESHOLD
from discnn.gallery.storage import transaction
from pairs.errors import InputError
from tests.discnn.gallery.shop import new_gallery, photograph, photograph_folder, state, studio, studio_folder
from tests.toys import save


def answers(confidence, right, in_gallery=True, without=np.nan):
    columns = {"confidence": confidence, "right": right, "in_gallery": in_gallery, "confidence_without": without}
    return pd.DataFrame(columns).assign(weight=1.0)


def threshold_or_none(table, precision):
    try:
        return calibration.fit(table, precision, 0).threshold
    except InputError:
        return None


@pytest.mark.parametrize(("precision", "count"), [(0.8, 50), (0.9, 100), (0.9, 2000), (0.98, 600)])
def test_a_precision_that_no_threshold_has_is_granted_in_under_a_tenth_of_the_draws(precision, count):
    """The hardest case for the bound: every threshold falls just short."""
    rng = np.random.default_rng(0)
    draws = (answers(rng.uniform(0.7, 1, count), rng.random(count) < precision - 0.001) for _ in range(200))
    assert np.mean([threshold_or_none(one, precision) is not None for one in draws]) < 0.14  # two standard errors over


@pytest.mark.parametrize("precision", [0.9, 0.95, 0.98])
def test_a_fit_keeps_its_precision_on_new_answers_and_answers_most_of_what_it_could(precision):
    def drawn(count):
        confidence = rng.uniform(0.7, 1, count)
        return answers(confidence, rng.random(count) < expit(50 * (confidence - 0.74)))

    rng = np.random.default_rng(1)
    new = drawn(100_000).sort_values("confidence", ascending=False)
    most = (new["right"].expanding().mean() >= precision).mean()
    known = [new["confidence"] >= calibration.fit(drawn(1500), precision).threshold for _ in range(10)]
    assert all(new["right"][one].mean() >= precision for one in known) and np.mean(known) > 0.85 * most


def test_the_fewest_photographs_are_near_the_rule_of_three():
    assert [calibration.fewest_photographs(one) for one in (0.9, 0.95, 0.98, 0.99)] == [29, 60, 151, 303]


def test_the_threshold_falls_only_as_far_as_unknown_objects_stay_refused():
    own, unknown = answers(np.linspace(0.1, 0.9, 201), True), answers(np.full(70, 0.3), False, False)
    assert calibration.fit(own, 0.9).threshold == DEFAULT_THRESHOLD
    assert calibration.fit(pd.concat([own, unknown[:20]]), 0.9).threshold == DEFAULT_THRESHOLD
    assert 0.3 < calibration.fit(pd.concat([own, unknown]), 0.9).threshold < 0.31
    # The gallery's own objects would pass for each other, so a lookalike that it lacks would too.
    assert 0.5 < calibration.fit(pd.concat([own.assign(confidence_without=0.5), unknown]), 0.9).threshold < 0.51


def test_a_fit_that_answers_almost_nothing_is_kept_only_if_asked():
    table = answers(np.linspace(1, 0.7, 500), np.arange(500) < 35)
    with pytest.raises(InputError, match=r"only 7\.0% .* --force"):
        calibration.fit(table, 0.9)
    assert calibration.fit(table, 0.9, 0).answered == 0.07
    with pytest.raises(InputError, match=r"at any threshold.* --precision 0\.9, which these do show"):
        calibration.fit(table, 0.98, 0)


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A calibrated gallery of four products and the first one's near twin, with its photographs."""
    folder = tmp_path_factory.mktemp("twins")
    gallery, photographs = (
        new_gallery(folder / "shop", range(4)),
        photograph_folder(folder / "photos", range(5), range(10)),
    )
    gallery.add(twin(studio(0)), "twin")
    for shot in range(10):
        save(photographs / f"twin/{shot}.png", twin(photograph(0, shot)))
    scores = gallery.evaluate(photographs)
    return gallery, photographs, scores, gallery.calibrate(photographs, 0.9)


def twin(pixels):
    """With one block of its print in another colour."""
    pixels, middle = pixels.copy(), len(pixels) // 2
    pixels[middle : middle + 20, middle : middle + 20, 0] = 230 - pixels[middle + 10, middle + 10, 0]
    return pixels


def test_evaluate_foretells_calibrate_and_then_measures_the_same(twins):
    gallery, photographs, before, fitted = twins
    assert fitted == {"photographs": 60, "strangers": 10, **before["calibrations"]["0.9"]}
    after = Gallery(gallery.folder).evaluate(photographs)
    assert (after["answered"], after["answered_precision"]) == (fitted["answered"], fitted["precision"])
    assert len(gallery.views()) == 5 and gallery.summary()["calibration"] == "current"
    with pytest.raises(InputError) as refusal:
        gallery.calibrate(photographs, 0.98)
    assert str(refusal.value).startswith(before["calibrations"]["0.98"]["refusal"])


def test_a_change_refits_from_the_kept_photographs(twins, tmp_path, capsys):
    gallery = Gallery(shutil.copytree(twins[0].folder, tmp_path / "shop"))
    uncalibrated = new_gallery(tmp_path / "plain", range(4))
    gallery.remove("twin")
    assert (
        uncalibrated.evaluate(twins[1])["answered_precision"] < 0.9 <= gallery.evaluate(twins[1])["answered_precision"]
    )
    gallery.add(twin(studio(0)), "twin")
    assert gallery.summary()["calibration"] == "current"
    assert gallery.evaluate(twins[1])["answered"] == pytest.approx(twins[3]["answered"], abs=0.1)


def test_a_photograph_that_becomes_a_view_ends_the_guarantee_and_an_emptied_gallery_keeps_it(twins, tmp_path):
    gallery = Gallery(shutil.copytree(twins[0].folder, tmp_path / "shop"))
    gallery.add(twins[1] / "p1/0.png", "p1")
    assert gallery.summary()["calibration"] == "stale"
    gallery.remove(*gallery)
    gallery.add(studio_folder(tmp_path / "studio", range(1, 5)))
    assert gallery.summary()["calibration"] == "current"


def test_kept_photographs_are_not_of_an_object_that_only_shares_their_name(blank, tmp_path, capsys):
    def labelled(seed, shots, category):
        paths = [save(tmp_path / f"{seed}-{shot}.png", photograph(seed, shot)) for shot in shots]
        return pd.DataFrame({"path": paths, "object": "milk", "category": category})

    blank.add(pd.DataFrame({"path": [save(tmp_path / "a.png", studio(0))], "object": "milk", "category": "arla"}))
    blank.calibrate(labelled(0, range(8), "arla"), 0.5)
    for brands in (["oatly"], ["oatly", "tine"]):
        blank.remove(*blank)
        paths = [save(tmp_path / f"{brand}.png", studio(seed) ^ 1) for seed, brand in enumerate(brands)]
        blank.add(pd.DataFrame({"path": paths, "object": ["milk", "tine/milk"][: len(brands)], "category": brands}))
        assert blank.summary()["calibration"] == "stale" and not blank.identify(photograph(0, 1))[0].known


def test_the_boxes_of_one_image_count_as_the_root_of_their_number(shop, tmp_path):
    shelf = save(tmp_path / "shelf.png", np.hstack([photograph(0, shot) for shot in range(16)]))
    boxes = pd.DataFrame({"path": shelf, "object": "p0", "x0": 96 * np.arange(16), "y0": 0, "y1": 96})
    with pytest.raises(InputError, match=r"16 photographs are too few .* at least 14 .* root of n"):
        shop.calibrate(boxes.assign(x1=boxes["x0"] + 96), 0.8)


def test_an_export_leaves_the_photographs_out_and_a_change_there_makes_it_stale(twins, tmp_path, capsys):
    twins[0].export(tmp_path / "copy")
    copy = Gallery(tmp_path / "copy")
    with transaction(copy.folder) as store:
        assert store.photographs() == [] and copy.summary()["calibration"] == "current"
    copy.remove("p3")
    copy.identify([photograph(0), photograph(1)])
    assert copy.summary()["calibration"] == "stale" and "".join(capsys.readouterr()).count("stale") == 1


def test_refusals_change_nothing_and_neither_views_nor_copies_count(shop, tmp_path, command, monkeypatch):
    before, photographs = state(shop.folder), photograph_folder(tmp_path / "photos", range(4), range(2))
    for file in list(photographs.rglob("*.png")):
        shutil.copy(file, file.with_stem(f"{file.stem}0"))
    with pytest.raises(InputError, match=r"^8 photographs are too few .* at least 151"):
        shop.calibrate(photographs)
    with pytest.raises(InputError, match=r"^0 photographs are too few"):
        shop.calibrate(studio_folder(tmp_path / "studio", range(4)), 0.5)
    with pytest.raises(InputError, match="--precision"):
        shop.calibrate(photographs, 98)
    with pytest.raises(InputError, match="No photograph was named rightly"):
        shop.calibrate(photograph_folder(tmp_path / "others", [8, 9], range(3)), 0.5)
    monkeypatch.setattr(calibration, "MOST_PHOTOGRAPHS", 15)
    with pytest.raises(InputError, match="keeps up to 15"):
        shop.calibrate(photographs, 0.5)
    assert state(shop.folder) == before
    monkeypatch.undo()
    code, out, _ = command("gallery", "calibrate", shop.folder, photographs, "--precision", 0.5, "--json")
    assert code == 0 and json.loads(out)["photographs"] == 8
