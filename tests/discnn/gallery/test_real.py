"""The default models on a few real photographs. benchmarks/gallery.py measures how good they are."""

import os

import pytest
from PIL import Image

from discnn.gallery.api import Gallery
from discnn.gallery.sources import read_labelled

pytestmark = pytest.mark.skipif(not os.environ.get("DISCNN_TEST_HUB"), reason="DISCNN_TEST_HUB is not set")


def test_cartons_are_named_from_one_studio_image_and_other_things_refused(real, tmp_path):
    gallery = Gallery(tmp_path)
    gallery.add(real / "grocery/cartons/studio")
    answers = gallery.evaluate(read_labelled(real / "grocery/cartons/tune")[::40]).answers
    assert answers["right"].mean() > 0.8 and answers["known"].mean() > 0.6
    assert gallery.evaluate(read_labelled(real / "things")[::25])["unknown_refused"] == 1


@pytest.mark.parametrize("model", ["siglip", "dinov2"])
def test_a_gallery_of_one_milk_knows_it_and_refuses_other_brands(real, tmp_path, model):
    gallery, cartons = Gallery(tmp_path, model), real / "grocery/cartons"
    gallery.add(cartons / "studio/Milk/Arla-Standard-Milk")
    own = gallery.identify(sorted(cartons.glob("tune/Milk/Arla-Standard-Milk/*"))[::6])
    others = gallery.identify(min(folder.iterdir()) for folder in cartons.glob("tune/Juice/*"))
    assert sum(one.known for one in own) >= 4 and len(others) == 10 and not any(one.known for one in others)


def test_neither_a_like_object_nor_the_same_background_makes_a_photograph_known(real, tmp_path):
    gallery, things = Gallery(tmp_path), real / "things"
    gallery.add([things / "clock/00.jpg", things / "vase/00.jpg"])
    assert [one.known for one in gallery.identify([things / "clock/03.jpg", things / "teapot/02.jpg"])] == [True, False]

    def before_the_dog(carton, left):
        scene = Image.open(things / "dog/00.jpg").resize((320, 320))
        scene.paste(Image.open(carton).crop((60, 0, 140, 198)), (left, 60))
        return scene

    cartons = [next(real.glob(f"grocery/cartons/studio/*/{brand}*/*")) for brand in ("Bravo", "Oatly", "Yoggi")]
    gallery.add(before_the_dog(cartons[0], 120), "juice")
    assert [one.known for one in gallery.identify(before_the_dog(one, 130) for one in cartons)] == [True, False, False]


def test_real_crops_are_oriented_by_renders(real, tmp_path):
    gallery, renders, crops = (
        Gallery(tmp_path),
        *(read_labelled(real / f"linemod/{one}.csv") for one in ("renders", "tune")),
    )
    gallery.add(renders[renders["path"].str.contains("duck/coarse")])
    scores = gallery.evaluate(crops[::40])
    assert scores["orientation_median_degrees"] < 20 and scores["answered"] >= 0.5 and scores["unknown_refused"] == 1


def test_a_like_shape_in_the_same_studio_is_unknown(real, tmp_path):
    gallery, views = Gallery(tmp_path), real / "eth80"
    gallery.add([next(views.rglob(f"cow1-090-{azimuth}.*")) for azimuth in ("000", "045")], "cow")
    asked = [next(views.rglob(f"{name}-090-022.*")) for name in ("cow1", "horse3", "dog5")]
    assert [one.known for one in gallery.identify(asked)] == [True, False, False]
