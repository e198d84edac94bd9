from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import chi2_contingency

from pairs.errors import InputError
from pairs.readers import read_source
from pairs.render import render, street
from pairs.render.cars import MODELS, car
from pairs.render.engine import Light, Stage
from pairs.render.factors import read_file
from pairs.render.parts import PAINTS, Part, points
from pairs.render.plan import Camera
from pairs.render.solids import box
from tests.toys import contents, inspect

BIASED = """
[poses]
from = -90
to = 90
bins = 3

[cells]
Van = [0, 2]
sedan = { 1 = 3, 2 = 1 }

[factors]
elevation = { from = 10, to = 20 }
distance = [8, 9]
paint = ["red", "BLUE"]

[given.category.van]
paint = "white"
"""


def planned(folder, text="", images=1000):
    (folder / "f.toml").write_text(text, encoding="utf-8")
    asked = read_file(folder / "f.toml", ("factors", "cells", "given", "poses"))
    return pd.DataFrame(shot.row(64) for shot in street.plan(asked, images=images))


def project(row, where):
    turn = np.array([[row[f"r{i}{j}"] for j in "123"] for i in "123"])
    seen = where @ turn.T + [row["tx"], row["ty"], row["tz"]]
    return seen[:, :2] / seen[:, 2:] * (row["fx"], row["fy"]) + (row["cx"], row["cy"])


def test_cells_fill_evenly_and_nuisances_tell_neither_category_nor_pose(tmp_path):
    table = planned(tmp_path)
    assert Counter(table.groupby(["category", "pose"]).size()) == {40: 25}
    assert (table["pose"] == table["azimuth"] // 18).all() and table["elevation"].between(0, 50).all()
    assert table["paint"].nunique() == 4
    for name in street._NUISANCES:
        values = table[name] if table[name].nunique() < 10 else pd.qcut(table[name], 4)
        for label in ("category", "pose"):
            assert chi2_contingency(pd.crosstab(values, table[label])).pvalue > 0.001, (name, label)
    pd.testing.assert_frame_equal(planned(tmp_path, images=30), table[:30])


def test_a_file_sets_cells_distributions_and_a_bias(tmp_path):
    table = planned(tmp_path, "\ufeff" + BIASED.replace("\n", "\r\n"))
    shares = table.groupby(["category", "pose"]).size() / len(table)
    wanted = {("sedan", 1): 0.375, ("sedan", 2): 0.125, ("van", 0): 0.25, ("van", 2): 0.25}
    assert shares.to_dict() == pytest.approx(wanted, abs=0.02)
    assert (table["pose"] == (table["azimuth"] + 90) % 360 // 60).all()
    assert table.groupby("category")["paint"].agg(set).to_dict() == {"sedan": {"red", "blue"}, "van": {"white"}}
    assert set(table["distance"]) == {8, 9} and table["elevation"].between(10, 20).all()
    assert table["sun_azimuth"].equals(planned(tmp_path)["sun_azimuth"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("paint = 'red'", "Unknown name in the file: 'paint'"),
        ("[factors]\npiant = 'red'", "Did you mean 'paint'"),
        ("[factors]\npaint = 'mauve'", "mauve"),
        ("[factors]\npaint = []", "at least one"),
        ("[factors]\npaint = {red = -1}", "weights"),
        ("[factors]\nelevation = {from = 0, to = 120}", "0 to 85"),
        ("[factors]\nelevation = nan", "0 to 85"),
        ("[factors]\ndistance = 7,5", "not valid TOML"),
        ("[cells]\nvan = [5]", "'5'"),
        ("[cells]\nvan = [1]\n[factors]\npose = 1", "already says"),
        ("[given.paint.red]\ncategory = 'van'", r"given.paint.red"),
        ("[poses]\nbins = 0", "poses"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    (tmp_path / "f.toml").write_text(text)
    with pytest.raises(InputError, match=f"f.toml.*{message}"):
        render(tmp_path / "out", scene="street", factors=tmp_path / "f.toml", images=1)
    assert not (tmp_path / "out").exists()


def test_known_points_land_on_the_mask(tmp_path):
    (tmp_path / "f.toml").write_text("[factors]\noccluders = 0\ndistance = 11\nshift_x = 0.12\nshift_y = -0.1")
    manifest = render(tmp_path / "set", scene="street", factors=tmp_path / "f.toml", images=5, samples=1)
    assert not [one for one in inspect(manifest)["problems"] if "column" in one]
    for row in pd.read_csv(manifest).to_dict("records"):
        mask = np.asarray(Image.open(manifest.parent / row["mask"])) > 0
        pixels = project(row, points(car(row["category"], PAINTS["red"])))
        x, y = np.rint(pixels).astype(int).T
        assert mask[y, x].mean() > 0.95 and row["visible"] > 0.98
        shown = np.argwhere(mask)[:, ::-1]
        assert np.abs([shown.min(axis=0) - pixels.min(axis=0), shown.max(axis=0) - pixels.max(axis=0)]).max() < 1.5


@pytest.mark.parametrize(("wall", "shift"), [(True, 0), (False, 0.5)])
def test_half_hidden_or_half_outside_is_half_visible(wall, shift):
    around = [Part.of(box((2, 2, 0), (0.1, 4, 4), (0, 0, 0)))] * wall
    stage = Stage(
        [Part.of(box((0, 0, 0), (0.1, 1, 1), (255, 0, 0)))], around, Light((1, 1, 1), np.ones((4, 8, 3), "f4"))
    )
    picture, visible = stage.photograph(Camera(0, 0, 10, 20, (shift, 0)), np.array([1.0, 0, 1]), 64, 1)
    assert visible == pytest.approx(0.5, abs=0.04)
    assert (picture.mask > 0).sum() == pytest.approx((32 / np.tan(np.radians(10)) / 10) ** 2 / 2, rel=0.15)


def test_the_models_differ_in_outline():
    stages = [Stage(car(name, PAINTS["red"]), [], Light((1, 1, 1))) for name in MODELS]
    masks = [one.photograph(Camera(90, 5, 9, 36), np.ones(3), 48, 1)[0].mask for one in stages]
    assert max((a & b).sum() / (a | b).sum() for a, b in combinations(masks, 2)) < 0.8


def test_shards_make_the_same_bytes_as_one_render(tmp_path):
    settings = {"scene": "street", "size": 16, "images": 5, "samples": 4}
    whole = render(tmp_path / "whole", **settings)
    assert not render(tmp_path / "parts", shard="2/2", **settings).exists()
    render(tmp_path / "parts", shard="1/2", **settings)
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")
    assert len(read_source(whole).manifest) == 5
