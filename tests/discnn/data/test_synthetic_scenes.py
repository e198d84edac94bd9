"""Scenes' labels against their pixels, and the cache of their features."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import trimesh

from discnn.data.light import Light
from discnn.data.synthetic_scenes import features, layouts, subjects
from discnn.data.synthetic_scenes.canvas import BACKGROUND, UNKNOWN, Layer, Scene
from discnn.data.synthetic_scenes.maker import SceneMaker
from discnn.data.synthetic_scenes.scenery import Scenery
from discnn.data.synthetic_scenes.subjects import Subject
from discnn.models.onnx_encoder import OnnxEncoder
from discnn.models.patch_features import patch_features
from pairs.errors import InputError
from pairs.images import Picture
from tests.discnn.gallery.shop import STORED, studio
from tests.pairs.mesh.solids import packed

COLOURS = np.array([(250, 0, 0), (0, 250, 0), (0, 0, 250)])


class Grey(Scenery):
    """Quick to draw, and of no object's colour."""

    def background(self, rng, size):
        return np.full((*size[::-1], 3), 128, np.uint8)

    def distractor(self, rng, side, like):
        return Layer(np.full((max(round(side / 2), 2),) * 2 + (4,), (90, 90, 90, 255), np.uint8))


def subject(number, pixels, mask=None):
    return Subject(number, f"p{number}", [lambda: Picture(pixels, mask)])


def products(numbers):
    return [subject(number, studio(number)) for number in numbers]


@pytest.fixture
def unlit(monkeypatch):
    """No light, shadow or camera changes a colour."""
    for owner, name in (Light, "photographed"), (Light, "unevenly"), (layouts, "compressed"):
        monkeypatch.setattr(owner, name, lambda *given: given[-1])
    monkeypatch.setattr(subjects, "shaded", lambda rng, colours, normals: colours.astype(np.uint8))
    monkeypatch.setattr(Scene, "darken", lambda *_: None)


def sampled(scene, side):
    """The pixel at the centre of each patch."""
    rows, columns = (((2 * np.arange(side) + 1) * length) // (2 * side) for length in scene.pixels.shape[:2])
    return scene.pixels[np.ix_(rows, columns)].astype(int)


def test_a_box_holds_what_is_hidden_and_what_is_outside():
    scene, square = Scene(np.zeros((40, 80, 3), np.uint8)), np.full((20, 20, 4), 255, np.uint8)
    scene.paste(Layer(square, 5), np.array([20, 20]), is_main=True)
    scene.paste(Layer(square, 5), np.array([30, 20]))
    scene.paste(Layer(square, 7, changed=np.arange(400).reshape(20, 20) < 200), np.array([76, 10]))
    scene.paste(Layer(square[:4]), np.array([30, 20]))
    labels = scene.labels(20)
    at = tuple(np.transpose([(6, 3), (6, 6), (10, 6), (2, 18), (7, 18), (19, 0)]))
    assert labels.object[at].tolist() == [5, 5, BACKGROUND, UNKNOWN, 7, BACKGROUND]
    assert labels.instance[at].tolist() == [0, 1, -1, 2, 2, -1] and labels.is_main[at].tolist() == [1, 0, 0, 0, 0, 0]
    boxes = labels.box[at][[0, 1, 3]] * [80, 40, 80, 40]
    np.testing.assert_allclose(boxes, [[10, 10, 30, 30], [20, 10, 40, 30], [66, 0, 86, 20]], atol=0.1)


def test_each_patch_has_the_colour_of_its_object_and_lies_in_its_box(unlit):
    disc = cv2.circle(np.zeros((80, 80), np.uint8), (40, 40), 36, 1, cv2.FILLED) > 0
    flat = [subject(row, np.full((80, 80, 3), colour, np.uint8), disc) for row, colour in enumerate(COLOURS)]
    maker, agree, missed = SceneMaker(flat, Grey(), 0), [], []
    scenes = [maker.wide(128, n) for n in range(8)] + [maker.close(96, flat[n % 3], n) for n in range(10)]
    for scene in scenes:
        labels = scene.labels(32)
        distances = np.linalg.norm(sampled(scene, 32)[:, :, None] - COLOURS, axis=3)
        own = (labels.object >= 0) & ~labels.is_lookalike
        agree += (distances.argmin(axis=2) == labels.object)[own].tolist()
        missed += (distances.min(axis=2) < 10)[labels.object == BACKGROUND].tolist()
        rows, columns = np.nonzero(labels.instance >= 0)
        centres, boxes = (np.column_stack([columns, rows]) + 0.5) / 32, labels.box[rows, columns]
        assert (boxes[:, :2] - 0.02 <= centres).all() and (centres <= boxes[:, 2:] + 0.02).all()
    assert len(agree) > 3000 and np.mean(agree) > 0.98 and np.mean(missed) < 0.002
    for number, scene in enumerate(scenes[8:]):
        labels = scene.labels(32)
        assert labels.is_main.any() and set(labels.object[labels.is_main]) <= {number % 3, UNKNOWN}


def test_a_place_leads_back_to_the_pixel_of_the_view(unlit):
    """Red is a pixel's x, and green its y."""
    x, y = np.meshgrid(np.linspace(0, 255, 90), np.linspace(0, 255, 60))
    ramp = subject(0, np.dstack([x, y, 0 * x]).astype(np.uint8))
    maker, errors = SceneMaker([ramp], Grey(), 0), []
    for scene in [maker.close(128, ramp, n) for n in range(4)] + [maker.wide(160, n) for n in range(4)]:
        labels = scene.labels(24)
        own = (labels.object == 0) & ~labels.is_lookalike
        errors += abs(sampled(scene, 24)[own][:, :2] / 127.5 - 1 - labels.place[own][:, :2]).max(axis=1).tolist()
    assert len(errors) > 1000 and np.median(errors) < 0.03 and np.quantile(errors, 0.75) < 0.1


def test_a_place_leads_back_to_the_point_of_the_mesh(unlit, tmp_path):
    """A point's colour is its coordinates, on a solid that is far from its file's origin."""
    solid = trimesh.Trimesh([(0, 0, 0), (4, 0, 0), (0, 3, 0), (1, 1, 2)], [(0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)])
    solid.visual.vertex_colors = (solid.vertices * 60).astype(np.uint8)
    mesh = packed(solid.apply_translation((50, 0, 0)), tmp_path / "solid.ply", "z")
    maker, errors = SceneMaker([own := Subject(0, "solid", [], mesh)], Grey(), 0), []
    for scene in (maker.posed(128, own, number) for number in range(6)):
        labels = scene.labels(24)
        points = labels.place[labels.is_main] * mesh.radius + mesh.centre - (50, 0, 0)
        errors += abs(sampled(scene, 24)[labels.is_main] / 60 - points).max(axis=1).tolist()
    assert len(errors) > 300 and np.median(errors) < 0.1


def test_a_scene_is_the_same_on_any_thread_and_another_with_another_seed():
    def drawn(seed, number):
        cast = products(range(2)) + [subject(2, cv2.resize(studio(2)[12:-12, 12:-12], (320, 240)))]  # noqa: RUF005
        maker = SceneMaker(cast, Scenery(), seed)
        scene = maker.wide(64, number) if number % 2 else maker.close(64, cast[2], number)
        return b"".join(part.tobytes() for part in (scene.pixels, *scene.labels(8)))

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(partial(drawn, 0), range(4)))
    assert found == [drawn(0, number) for number in range(4)] and drawn(1, 1) != found[1] and len(set(found)) == 4


def test_one_more_object_changes_few_scenes():
    """A close scene draws on 3 of the 31 objects, so about one in ten may change."""
    cast = products(range(31))
    before, after = (SceneMaker(some, Grey(), 0) for some in (cast[:30], cast[::-1]))
    same = [np.array_equal(*(maker.close(32, one, 0).pixels for maker in (before, after))) for one in cast[:30]]
    assert sum(same) >= 22 and not all(
        np.array_equal(before.wide(32, n).pixels, after.wide(32, n).pixels) for n in range(20)
    )


@pytest.fixture
def encode(tmp_path, monkeypatch):
    monkeypatch.setenv("DISCNN_CACHE", str(tmp_path))
    encoder = OnnxEncoder((STORED / "model.onnx").read_bytes())

    def encode(seeds, model="tiny"):
        scenes = [partial(Scene, studio(seed)[4:-4:2, 4:-4:2].copy()) for seed in seeds]
        return features.encode_scenes("Encoding", scenes, lambda: encoder, model)

    encode.directly = lambda seed: patch_features(encoder, studio(seed)[4:-4:2, 4:-4:2].copy())
    return encode


def test_features_are_cached_by_pixels_and_model_and_mapped_from_a_file(encode, tmp_path):
    first, second = encode([0, 1]), encode([2, 1, 0])
    assert [first.computed, second.computed, encode([0], "another").computed] == [2, 1, 1]
    np.testing.assert_array_equal(second.features, [encode.directly(seed) for seed in (2, 1, 0)])
    assert first.digest == encode([0, 1]).digest != encode([1, 0]).digest
    assert isinstance(first.features.base, np.memmap) and all(one.is_dir() for one in tmp_path.iterdir())


def test_a_damaged_file_is_encoded_again(encode):
    [file], expected = encode([0]).files, encode.directly(0)
    whole = file.read_bytes()
    for place in [*range(200), 5000, *range(len(whole) - 100, len(whole))]:
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 4]) + whole[place + 1 :])
        assert (found := features._read(file)) is None or np.array_equal(found, expected)
    for damaged in b"", whole[:-30], whole.replace(b"(8, 8,", b"(4, 8,"):
        file.write_bytes(damaged)
        assert (again := encode([0])).computed == 1 and np.array_equal(again.features[0], expected)


def test_pruning_spares_every_set_that_is_in_use(encode, monkeypatch):
    old, close, wide = encode([0]), encode([1]), encode([2])
    monkeypatch.setattr(features, "_SPARE_BYTES", 0)
    features.prune([close, wide])
    assert [one.files[0].exists() for one in (old, close, wide)] == [False, True, True]


def test_too_little_disk_is_refused_at_the_first_scene(encode, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1500 * encode.directly(0).nbytes))
    with pytest.raises(InputError, match=r"1,000 scenes need .* DISCNN_CACHE"):
        encode(range(1000))
    assert len(list(tmp_path.rglob("*.npz"))) < 300


@pytest.mark.parametrize(("body", "kind"), [((200, 30, 30), "crop"), ((255, 255, 255), "cutout")])
def test_a_tight_crop_of_a_plain_product_keeps_its_body(body, kind):
    pixels = np.full((200, 80, 3), body, np.uint8)
    pixels[80:120, 20:60] = 20, 20, 120
    assert subjects.cutout_of(lambda: Picture(pixels)).kind == kind
