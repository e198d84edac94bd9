"""Which object each file shows, in folders as people keep them."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from pairs.errors import InputError
from pairs.readers import read_source
from pairs.readers.objects import read_objects
from tests.toys import film

CLOUD = "ply\nformat ascii 1.0\nelement vertex 3\nelement face 0\nend_header\n"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*files, **texts):
    for file, text in (dict.fromkeys(files, "") | texts).items():
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(text)


def named(source, format=None):
    """Each file's ``category:object``, or its object alone."""
    table = read_objects(source, format, meshes=True).manifest
    categories = (table["category"] + ":").fillna("") if "category" in table else ""
    return dict(
        zip(
            (Path(one).relative_to(Path.cwd()).as_posix() for one in table["path"]),
            categories + table["object"],
            strict=True,
        )
    )


def said(source):
    return " ".join(read_objects(source, meshes=True).problems)


VIEWS = ["front.png", "Back View.jpg", "IMG_0001.JPG", "1.jpg", "00.jpg", "studio.jpg", "images/0001.jpg", "0/0.jpg"]
VIEWS += ["PXL_20240131_101500123.jpg", "20240131_101500.jpg", "milk_front.jpg", "Milk (2).jpg", "photos/take2/1.jpg"]
VIEWS += ["front/1.jpg", "textured.obj", "meshes/model.obj", "google_16k/textured.obj", "milk.glb", "2024-01-31/1.jpg"]


@pytest.mark.parametrize("view", VIEWS)
def test_a_name_does_not_depend_on_how_it_is_added(view):
    make(file := f"studio/milk/{view}", f"studio/juice/{view.lower().replace('milk', 'juice')}")
    for source in (file, *map(str, Path(file).parents[:-1])):
        assert named(source)[file] == "milk", source


@pytest.mark.parametrize("seed", range(5))
def test_a_name_does_not_depend_on_the_products_beside_it(seed):
    rng = random.Random(seed)
    truth = {}
    for number in range(8):
        name, view = rng.choice([f"sku-{number}", f"0012{number}", f"Thé {number}"]), rng.choice(VIEWS[:10])
        truth[rng.choice([f"in/{name}.jpg", f"in/{name}/{view}", f"in/dairy/{name}/{view}"])] = name
        make(*truth)
        assert {file: label.removeprefix("dairy:") for file, label in named("in").items()} == truth


@pytest.mark.parametrize(
    "expected",
    [
        {"studio/milk.jpg": "milk", "studio/00123.png": "00123", "studio/1.png": "1", "studio/top.jpg": "top"},
        {"acme/00042.png": "00042", "acme/00123.png": "00123", "acme/7310865004703.jpg": "7310865004703"},
        {"acme/1.png": "1", "acme/4711.png": "4711"},
        {"acme/images/milk.jpg": "milk", "acme/images/p1.jpg": "p1"},
        {"acme/1/front.jpg": "1", "acme/2/front.jpg": "2"},
        {"acme/cam/1.jpg": "cam", "acme/clips/1.jpg": "clips", "acme/clip2/1.jpg": "clip2", "acme/ape/1.jpg": "ape"},
        {"acme/top/1.jpg": "top", "acme/shirt/1.jpg": "shirt"},
        {
            "acme/cup/1/a.jpg": "cup:cup/1",
            "acme/cup/2/a.jpg": "cup:2",
            "acme/dog/1/a.jpg": "dog:dog/1",
            "acme/dog/3/a.jpg": "dog:3",
        },
        {"acme/dairy/milk/0/a.jpg": "dairy:milk"},
        {f"acme/shoes/nike/{number}/front.jpg": f"nike:{number}" for number in (1, 2, 3)},
        {f"acme/shoes/nike/{number}/front.jpg": f"nike:{number}" for number in (98, 99, 100)},
        {
            f"chips/{brand}/{kind}/1.jpg": f"{brand}:{brand}/{kind}"
            for brand in ("pringles", "lays")
            for kind in ("Original", "Paprika")
        },
        {f"acme/{name}/front.jpg": name for name in ("item_1", "item_2", "SKU-10023", "product 7")},
        {"acme/milk/images/1.jpg": "milk", "acme/milk/rgb/1.jpg": "milk", "acme/milk/lid/1.jpg": "milk:lid"},
        {"acme/train/milk/1.jpg": "milk", "acme/test/milk/1.jpg": "milk", "acme/test/train/1.jpg": "train"},
        {"acme/studio/milk/1.jpg": "milk", "acme/photos/milk/kitchen.jpg": "milk"},
        {"acme/bolts/m4.stl": "bolts:m4", "acme/bolts/1.stl": "bolts:1", "acme/left.stl": "left"},
        {"acme/mug/1.jpg": "mug", "acme/mug/export_v2.obj": "mug"},
    ],
    ids=lambda expected: next(iter(expected)),
)
def test_layouts(expected):
    make(*expected)
    assert named(next(iter(expected)).split("/")[0]) == expected


@pytest.mark.parametrize(
    ("folder", "stems"),
    [
        ("SKU", "SKU-10023 SKU-20417"),
        ("SKU", "SKU-1 SKU-2"),
        ("product", "product_1001 product_1002"),
        ("item", "1 2 3"),
        ("lego", "lego_42100 lego_10281"),
        ("iphone", "iphone_13 iphone_14"),
        ("calc", "EL-531 EL-2630"),
        ("mics", "AT-1 AT-2"),
        ("myshop", "10023_front 20417_front"),
        ("myshop", "image_10023 image_20417"),
        ("myshop", "00001 00002 00057"),
        ("sizes", "38 40 42"),
        ("clothes", "top shirt skirt"),
        ("gums", "orbit trident"),
    ],
)
def test_files_with_product_numbers_or_names_stay_apart(folder, stems):
    make(*(expected := {f"{folder}/{stem}.jpg": stem for stem in stems.split()}))
    assert named(folder) == expected
    assert all(named(file) == {file: stem} for file, stem in expected.items())


@pytest.mark.parametrize(
    "stems",
    [
        "00 01 02 05",
        "000 090 180 270",
        "milk_1 milk_2 milk_4",
        "front side_2 1",
        "top bottom top_mask",
        "az000_el30 az120_el30 az240_el30",
        "IMG_4711 DSC09120 frame000200 IMG-20240131-WA0007 photo_2024-01-31_10-15-00 milk_IMG_5000",
        "images/0001 images/0002",
    ],
)
def test_views_of_one_product_stay_together(stems):
    make(*(f"milk/{stem}.png" for stem in stems.split()))
    found = named("milk")
    assert set(found.values()) == {"milk"} and all(named(file) == {file: "milk"} for file in found)


@pytest.mark.parametrize(
    "names", ["Extra Orbit Trident", "Original Paprika", "Raw Nerf Lego", "top shirt", "angle_30 angle_45", "cam_350"]
)
def test_a_listed_word_is_a_name_among_names_however_it_is_added(names):
    make(*(expected := {f"acme/{name}/front.jpg": name for name in names.split()}))
    assert named("acme") == expected
    assert all(named(Path(file).parent) == {file: name} for file, name in expected.items())


def test_listed_words_among_their_like_are_no_names():
    make(*(f"milk/{folder}/1.jpg" for folder in ("original", "edited", "extra", "top", "take1", "take2")))
    Path("milk/masks").mkdir()
    assert set(named("milk").values()) == set(named("milk/original").values()) == {"milk"}


def test_videos_are_named_as_training_names_them():
    expected = {"in/cups/red.mp4": "cups:red", "in/cups/blue.mp4": "cups:blue", "in/milk/IMG_0001.mp4": "milk"}
    for file in expected:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        film(Path(file), [np.zeros((32, 32, 3), np.uint8)] * 2)
    assert named("in") == expected and named("in/milk/IMG_0001.mp4") == {"in/milk/IMG_0001.mp4": "milk"}


@pytest.mark.parametrize(
    "files",
    [
        ["photos/IMG_1.jpg"],
        ["studio/front.jpg"],
        ["product/front.jpg"],
        ["milk/front.jpg", "milk/kitchen.jpg"],
        ["myshop/1.jpg", "myshop/2.jpg", "myshop/3.jpg"],
        ["myshop/001.jpg", "myshop/002.jpg"],
        ["myshop/images/1.jpg", "myshop/images/2.jpg"],
        ["myshop/1_front.jpg", "myshop/1_back.jpg", "myshop/2_front.jpg"],
    ],
)
def test_paths_that_do_not_say_are_refused_and_the_advice_settles_it(files):
    make(*files)
    with pytest.raises(InputError, match="--format images"):
        named(folder := Path(files[0]).parent)
    assert named(folder, "images") == {file: Path(file).stem for file in files}


def test_a_layout_that_is_asked_for_is_followed():
    make("in/milk/kitchen/1.jpg", "in/milk/garden/1.jpg")
    assert set(named("in").values()) == {"milk:kitchen", "milk:garden"}
    assert set(named("in", "objects").values()) == {"milk"}


def test_a_name_in_several_categories_and_in_none_is_refused():
    make("in/red/cup/1.jpg", "in/blue/cup/1.jpg", "in/cup/1.jpg")
    with pytest.raises(InputError, match="one of these folders at a time"):
        named("in")


def test_a_manifest_names_the_meshes_that_it_lists():
    make("in/a.stl", "in/b.stl", **{"in/manifest.csv": "path,object\na.stl,bolt\n"})
    assert named("in") == {"in/a.stl": "bolt", "in/b.stl": "b"}


def test_doubtful_readings_are_said():
    make("a/dairy/milk.jpg", "a/dairy/cream.jpg", "b/pad_front.jpg", "b/pad_rear.jpg", "c/0.jpg", "c/1.jpg")
    assert "dairy" in said("a") and "pad_rear.jpg" in said("b") and "views of 'c'" in said("c")
    make("d/arla/dairy/milk/1.jpg", "d/valio/dairy/milk/1.jpg", "e/red/cup/1.jpg", "e/cup/1.jpg")
    assert "one object each" in said("d") and "one object each" in said("e") and not said("d/arla")
    assert named("a", "images")["a/dairy/milk.jpg"] == "dairy:milk"


def test_textures_point_clouds_and_cad_files_are_no_objects():
    make(
        *("in/mug/textured.obj", "in/mug/nontextured.stl", "in/mug/Skin 1.png", "in/mug/mug_roughness.png"),
        *("in/mug/front.png", "in/pan/front.png", "in/pan/model.obj", "in/wood é.png", "in/can.png", "in/clip.fbx"),
        **{
            "in/mug/textured.mtl": "newmtl a\nmap_Kd -s 1 1 1 C:\\art\\skin 1.PNG\n",
            "in/pan/model.mtl": "map_Kd front.png\r\n",
            "in/desk.gltf": json.dumps({"images": [{"uri": "wood%20é.png"}]}),
            "in/tin.ply": "ply\ncomment TextureFile can.png\nelement vertex 3\nelement face 1\nend_header\n",
            "in/points.ply": CLOUD,
        },
    )
    assert named("in") == {
        "in/desk.gltf": "desk",
        "in/mug/front.png": "mug",
        "in/mug/textured.obj": "mug",
        "in/pan/model.obj": "pan",
        "in/tin.ply": "tin",
    }
    assert all(name in said("in") for name in ("points.ply", "clip.fbx", "nontextured.stl", "mug_roughness.png"))
    for alone, cause in (("in/points.ply", "point clouds"), ("in/clip.fbx", "Export")):
        with pytest.raises(InputError, match=cause):
            named(alone)


def test_two_meshes_are_not_one_object():
    make("mug/model.obj", "mug/scan.obj")
    with pytest.raises(InputError, match="would all be the object 'mug'"):
        named("mug")


def test_a_bop_root_gives_views_and_one_mesh_an_object():
    entry = [{"obj_id": 1, "cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, 1], "cam_t_m2c": [0, 0, 500]}]
    make("set/train/000001/rgb/000000.png", **{"set/train/000001/scene_gt.json": json.dumps({"0": entry})})
    for folder in ("models", "models_eval"):
        make(*(f"set/{folder}/obj_00000{n}.ply" for n in (1, 2)), **{f"set/{folder}/models_info.json": "{}"})
    assert named("set") == {
        "set/models/obj_000001.ply": "obj_000001",
        "set/models/obj_000002.ply": "obj_000002",
        "set/train/000001/rgb/000000.png": "obj_000001",
    }


@pytest.mark.parametrize("capture", ["mug", "mug/nerfstudio"])
def test_a_capture_is_its_frames_without_its_points_or_mesh(capture):
    pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 3], [0, 0, 0, 1]]
    cameras = json.dumps({"frames": [{"file_path": "images/a.png", "transform_matrix": pose}]})
    texts = {f"{capture}/transforms.json": cameras, f"{capture}/sparse_pc.ply": CLOUD}
    make(f"{capture}/images/a.png", f"{capture}/exports/mesh.obj", **texts)
    assert named(capture) == named("mug") == {f"{capture}/images/a.png": "mug"}


@pytest.mark.parametrize(("image", "mask"), [("1.jpg", "1_mask.png"), ("images/1.jpg", "masks/1.jpg.png")])
def test_training_and_galleries_take_masks_for_masks(image, mask):
    make(*(f"in/{name}/{file}" for name in ("milk", "masks") for file in (image, mask, "depth/1.png")))
    for table in (read_source("in").manifest, read_objects("in").manifest):
        assert table["object"].tolist() == ["masks", "milk"]
        assert table["mask"].tolist() == [Path(f"in/{name}/{mask}").absolute().as_posix() for name in table["object"]]


@pytest.mark.parametrize("layout", ["{}/images/1.jpg", "{}/front/1.jpg", "images/{}/1.jpg"])
def test_training_takes_no_container_for_an_object_or_a_category(layout):
    make(*(f"in/{layout.format(name)}" for name in ("juice", "milk")))
    table = read_source("in").manifest
    assert table["object"].tolist() == ["juice", "milk"] and "category" not in table


def test_a_link_does_not_take_a_folders_name(capsys):
    make("in/shoe/x/1.jpg", "elsewhere/y/1.jpg")
    Path("in/latest").symlink_to("shoe")
    Path("in/mug").symlink_to("../elsewhere")
    assert read_source("in").manifest["category"].tolist() == ["mug", "shoe"]
    assert "latest" in capsys.readouterr().err


def test_real_folders(real):
    for folder, count, one in [
        ("grocery/cartons/studio", 31, "Bravo-Apple-Juice"),
        ("shelves/catalogue", 216, "AADrink"),
        ("things", 30, "backpack"),
        ("things/backpack", 1, "backpack"),
        ("things/clock", 1, "clock"),
        ("grocery/cartons/tune/Milk/Arla-Standard-Milk", 1, "Arla-Standard-Milk"),
        ("ycb", 5, "mug"),
        ("ycb/mug/textured.obj", 1, "mug"),
        ("fox/images", 1, "fox"),
        ("linemod/renders", 5, "cam"),
        ("apple", 1, "apple"),
    ]:
        objects = set(read_objects(real / folder, meshes=True).manifest["object"])
        assert len(objects) == count and one in objects, folder
