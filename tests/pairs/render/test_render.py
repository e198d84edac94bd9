import csv
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from discnn.recipes import resolve
from pairs.errors import InputError
from pairs.readers import read_source
from pairs.render import folder, render, turntable
from pairs.render.engine import Light, Stage
from pairs.render.job import MAX_IMAGES
from pairs.render.parts import Part, centred
from pairs.render.plan import Camera, direction
from pairs.render.solids import box, egg
from pairs.render.vehicles import BUILDERS, vehicle
from tests.toys import contents

CATEGORIES = list(BUILDERS)
ILAB_NAME = re.compile(r"(\w+)/\1-(\d{4})/background-(\d{4})/\1-i\2-b\3-c(\d\d)-r(\d\d)-l0-f1\.png")
RGBD_NAME = re.compile(r"(\w+)/\1_(\d+)/\1_\2_(\d)_(\d+)\.png")


def plan(layout, images, seed, cells=None, **options):
    return turntable.plan({"factors": {}, "cells": cells or {}, "given": {}}, (), images, seed, layout, **options)


def photograph(parts, azimuth, elevation, size):
    camera = Camera(azimuth, elevation, 1 / np.sin(np.radians(14)), 28)
    return Stage(parts, [], Light((2, 2, 2), glow=0.4)).photograph(camera, direction(azimuth, 50), size, 4)[0]


def read_rows(manifest):
    with manifest.open(newline="") as file:
        return list(csv.DictReader(file))


def test_ilab_labels_agree_with_the_names():
    rows = [shot.row(64) for shot in plan("ilab", None, 0)]
    assert len({row["path"] for row in rows}) == len(rows) == 4224
    assert set(Counter(row["object"] for row in rows).values()) == {88}
    assert {row["category"] for row in rows} == {"car", "heli", "monster", "plane", "semi", "tank"}
    for row in rows:
        category, instance, background, camera, rotation = ILAB_NAME.fullmatch(row["path"]).groups()
        assert (row["category"], row["object"]) == (category, f"{category}-i{instance}")
        assert row["sequence"] == f"{category}-i{instance}-b{background}-l0-f1"
        assert (row["camera"], row["rotation"]) == (int(camera), int(rotation))
        assert row["background"] == int(background) >= 7


def test_ilab_cameras_climb_one_side_and_descend_the_other():
    rows = [shot.row(64) for shot in plan("ilab", 88, 0)]
    assert len({(row["azimuth"], row["elevation"]) for row in rows}) == 88
    assert all(0 < row["elevation"] < 90 for row in rows)
    arc = [row for row in rows if row["rotation"] == 1]
    assert [row["azimuth"] for row in arc] == [45] * 5 + [225] * 6
    heights = [row["elevation"] for row in arc]
    assert heights[:5] == sorted(heights[:5])
    assert heights[5:] == sorted(heights[5:], reverse=True)


def test_rgbd_labels_agree_with_the_names():
    rows = [shot.row(64) for shot in plan("rgbd", None, 0)]
    assert len({row["path"] for row in rows}) == len(rows) == 3456
    assert {(row["camera"], row["elevation"]) for row in rows} == {(1, 30), (2, 45), (4, 60)}
    assert {row["frame"] for row in rows} == set(range(1, 120, 5))
    for row in rows:
        category, number, video, frame = RGBD_NAME.fullmatch(row["path"]).groups()
        assert (row["object"], row["sequence"]) == (f"{category}_{number}", f"{category}_{number}_{video}")
        assert (row["camera"], row["frame"], row["azimuth"]) == (int(video), int(frame), 3 * (int(frame) - 1))
        assert (row["mask"], row["crop"]) == (row["path"].replace(".png", "_mask.png"), "mask")


@pytest.mark.parametrize(("seed", "scene"), [(0, "turntable"), (1, "turntable"), (0, "fleet")])
def test_paint_and_background_say_nothing_of_the_category(seed, scene):
    backgrounds = turntable.TOYS[scene].backgrounds
    toys = {shot.setup for shot in plan("ilab", None, seed, toys=scene, backgrounds=backgrounds)}
    for factor in (lambda toy: toy.background, lambda toy: toy.trim, lambda toy: toy.paint):
        counts = [
            Counter(factor(toy) for toy in toys if toy.category == name) for name in turntable.TOYS[scene].builders
        ]
        assert len(counts[0]) > 1
        assert all(count == counts[0] for count in counts)


def test_the_fleet_is_the_papers_part_of_ilab(tmp_path):
    assert {shot.labels["category"] for shot in plan("ilab", None, 0, toys="fleet")} == set(
        resolve("discnn-ilab").data.ilab_categories
    )
    rows = read_rows(render(tmp_path, scene="fleet", size=32, images=2))
    assert len(rows) == 2 and all(ILAB_NAME.fullmatch(row["path"]) and row["visible"] == "1.0" for row in rows)


def test_fewer_images_are_the_start_of_more_and_spread_over_categories():
    few = plan("ilab", 6 * 88 + 5, 0)
    assert few == plan("ilab", 5000, 0)[: len(few)]
    assert Counter(shot.setup.category for shot in few) == {**dict.fromkeys(CATEGORIES, 88), "car": 93}


def test_instance_numbers_stay_below_200_at_the_limit():
    assert 199 * len(CATEGORIES) * 88 >= MAX_IMAGES


@pytest.mark.parametrize("category", CATEGORIES)
def test_toys_differ_in_shape_and_fill_the_frame(category):
    first, second = (vehicle(BUILDERS[category], (200, 0, 0), (0, 0, 200), np.random.default_rng(n)) for n in (0, 1))
    assert np.abs(first.extents - second.extents).max() > 0.01
    side = photograph(centred([Part.of(first)], 1), 90, 30, 48).mask.any(axis=0)
    assert side.mean() > 0.75


@pytest.mark.parametrize(("azimuth", "elevation"), [(0, 18), (90, 30), (225, 60), (315, 84)])
def test_a_marker_appears_where_the_stated_angles_put_it(azimuth, elevation):
    marker = np.array([0.5, 0.3, 0.2])
    parts = [box((0, 0, 0.02), (1.4, 1.4, 0.04), (0, 0, 255)), egg(marker, (0.08, 0.08, 0.08), (255, 0, 0))]
    image = photograph([Part.of(one) for one in parts], azimuth, elevation, 64).pixels.astype(int)
    rows, columns = np.nonzero(image[..., 0] - image[..., 2] > 60)

    a, e, half_field = np.radians([azimuth, elevation, 14])
    right = np.array([-np.sin(a), np.cos(a), 0])
    up = np.array([-np.cos(a) * np.sin(e), -np.sin(a) * np.sin(e), np.cos(e)])
    offset = marker
    depth = 1 / np.sin(half_field) - offset @ np.cross(right, up)
    scale = 32 / np.tan(half_field) / depth
    assert columns.mean() == pytest.approx(31.5 + scale * (offset @ right), abs=0.7)
    assert rows.mean() == pytest.approx(31.5 - scale * (offset @ up), abs=0.7)


def test_the_lamp_keeps_its_place_in_the_room_as_the_table_turns():
    shots = [shot for shot in plan("ilab", 88, 0) if shot.labels["camera"] == 2]
    seen = [shot.camera.axes @ turntable.towards_lamp(shot) for shot in shots]
    assert np.ptp(seen, axis=0) == pytest.approx(0)


def test_lights_and_backgrounds_are_crossed_and_cells_leave_views_out():
    shots = plan("ilab", None, 0, {"car": [0, 1], "tank": [7]}, lights=5, backgrounds=2)
    assert len({shot.path for shot in shots}) == len(shots) == 8 * 5 * 2 * 11 * 3
    assert {(shot.labels["category"], shot.camera.azimuth) for shot in shots} == {
        ("car", 0),
        ("car", 45),
        ("tank", 315),
    }
    takes = {shot.setup for shot in shots if shot.labels["object"] == "car-i0001"}
    assert len({(take.light, take.background) for take in takes}) == 10 and len({take.seed for take in takes}) == 1


def test_rgbd_masks_cover_the_toy_and_follow_the_azimuth(tmp_path):
    rows = read_rows(render(tmp_path, layout="rgbd", images=13))
    widths = {}
    for row in rows:
        image = np.array(Image.open(tmp_path / row["path"]))
        mask = np.array(Image.open(tmp_path / row["mask"]))
        assert (image.shape, set(np.unique(mask))) == ((64, 64, 3), {0, 255})
        assert 0.03 < (mask > 0).mean() < 0.25
        assert not mask[[0, -1]].any()
        assert not mask[:, [0, -1]].any()
        painted = np.ptp(image, axis=2) > 80
        assert painted.any()
        assert mask[painted].all()
        widths[float(row["azimuth"])] = mask.any(axis=0).sum()
    assert widths[90] > 1.6 * max(widths[0], widths[180])


def test_the_folder_holds_exactly_the_manifests_images(tmp_path):
    manifest = render(tmp_path / "new" / "földer", size=16, images=90)
    rows = read_rows(manifest)
    assert len(rows) == 90
    assert set(contents(manifest.parent)) == {row[name] for row in rows for name in ("path", "mask")} | {
        "manifest.csv",
        "render.json",
        "contact-sheet.png",
    }
    manifest.unlink()
    by_name = read_source(manifest.parent)
    assert (by_name.format, len(by_name.manifest), by_name.problems) == ("ilab", 90, [])
    assert Image.open(manifest.parent / rows[-1]["path"]).size == (16, 16)


@pytest.mark.parametrize("layout", ["ilab", "rgbd"])
def test_a_stopped_render_goes_on_to_the_same_bytes(tmp_path, monkeypatch, layout):
    settings = {"layout": layout, "size": 24, "images": 6}
    render(tmp_path / "whole", **settings)
    write, written = folder._write_png, []

    def stop_once_after_three(target, pixels, **notes):
        written.append(target)
        if len(written) == 4:
            raise KeyboardInterrupt
        write(target, pixels, **notes)

    monkeypatch.setattr(folder, "_write_png", stop_once_after_three)
    with pytest.raises(KeyboardInterrupt):
        render(tmp_path / "stopped", **settings)
    assert not (tmp_path / "stopped" / "manifest.csv").exists()
    render(tmp_path / "stopped", **settings)
    assert written.count(written[0]) == 1
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole")


def test_the_seed_changes_the_images(tmp_path):
    for seed in (0, 1):
        render(tmp_path / str(seed), size=16, images=1, seed=seed)
    first, second = (path.read_bytes() for path in tmp_path.rglob("*-f1.png"))
    assert first != second


def test_other_settings_or_another_version_are_refused(tmp_path):
    settings = {"layout": "ilab", "size": 16, "images": 1, "seed": 0}
    render(tmp_path, **settings)
    before = contents(tmp_path)
    for key, value in {"layout": "rgbd", "size": 32, "images": 2, "seed": 1}.items():
        with pytest.raises(InputError, match=rf"--{key} {settings[key]} \(not {value}\)"):
            render(tmp_path, **{**settings, key: value})
    assert contents(tmp_path) == before
    record = tmp_path / "render.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "version": 0}))
    with pytest.raises(InputError, match="another version"):
        render(tmp_path, **settings)


@pytest.mark.parametrize(
    ("name", "data"),
    [("manifest.csv", b"path\n"), ("render.json", b"[1]"), ("render.json", b"{}"), ("render.json", b"\xff{")],
)
def test_a_users_folder_is_refused_and_left_alone(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match="is not a render"):
        render(tmp_path, images=1)
    with pytest.raises(InputError, match="is a file"):
        render(tmp_path / name, images=1)
    with pytest.raises(InputError, match="Cannot write"):
        render(tmp_path / name / "below", images=1)
    assert contents(tmp_path) == {name: data}


def test_a_folder_with_only_system_files_counts_as_empty(tmp_path):
    (tmp_path / ".DS_Store").touch()
    assert render(tmp_path, size=16, images=1).exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("size", 0),
        ("size", 10**6),
        ("images", 0),
        ("images", 10**9),
        ("layout", "coil"),
        ("seed", -1),
        ("shard", "0/2"),
        ("scene", "moon"),
        ("up", "z"),
        ("lights", 6),
        ("variant", "gpu"),
    ],
)
def test_a_bad_value_names_its_flag_and_writes_nothing(tmp_path, key, value):
    with pytest.raises(InputError, match=f"--{key}"):
        render(tmp_path / "out", **{key: value})
    assert not (tmp_path / "out").exists()


def test_mitsuba_is_imported_only_to_render_and_torch_never(tmp_path):
    script = (
        "import sys; from pairs.render import render; assert 'mitsuba' not in sys.modules;"
        "render(sys.argv[1], size=16, images=1); assert 'torch' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_an_unfinished_render_is_no_source(tmp_path):
    render(tmp_path, scene="street", size=16, images=2, shard="1/2")
    with pytest.raises(InputError, match="unfinished render"):
        read_source(tmp_path)
