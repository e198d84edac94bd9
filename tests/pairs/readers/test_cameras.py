"""Each format is written by its own specification, round images of dots that its own equations place."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from pairs import images
from pairs.errors import InputError
from pairs.manifest import boxes, has_orientation, quaternion_matrices
from pairs.readers import read_source
from pairs.readers.bop import symmetry_text
from pairs.rotations import degrees_between, orientations, symmetry_group
from pairs.schemes import make_pairs
from tests.toys import save

POINTS = np.array([[0.9, 0.1, 0.2], [-0.2, 0.8, 0.1], [0.1, -0.3, 0.9]])
TURNS = Rotation.random(3, 1).as_matrix()
DISTANCE, FOCAL, SIZE, CENTRE = 5, 100, (80, 60), (43.5, 28.5)


def dots(path, pixels, exif=None):
    """A red, a green and a blue pixel, at positions that are counted from the image's corner."""
    picture = np.zeros((*SIZE[::-1], 3), np.uint8)
    for channel, (x, y) in enumerate(pixels):
        picture[int(y), int(x), channel] = 255
    tags = Image.Exif()
    tags[274] = exif or 1
    Image.fromarray(picture).save(save(path), exif=tags)


def pinhole(turn):
    seen = POINTS @ turn.T + (0, 0, DISTANCE)
    return FOCAL * seen[:, :2] / seen[:, 2:] + CENTRE


def assert_projects(manifest):
    for row, rotation in zip(manifest.itertuples(), quaternion_matrices(manifest), strict=True):
        picture = np.asarray(images.decode(row.path))
        for channel, (x, y, z) in enumerate(POINTS @ rotation.T + (0, 0, DISTANCE)):
            found = np.argwhere(picture[..., channel])[0]
            assert found == pytest.approx([row.fy * y / z + row.cy, row.fx * x / z + row.cx], abs=0.51)


def nerf(folder, name="transforms.json", exif=None, centre=CENTRE, suffix=".png", **lens):
    frames = []
    for number, to_world in enumerate(TURNS):
        position = DISTANCE * to_world[:, 2]  # the camera looks along its -z
        x, y, z = ((POINTS - position) @ to_world).T
        dots(folder / f"images/{number}.png", np.column_stack([x, -y]) * FOCAL / -z[:, None] + centre, exif)
        matrix = [*np.column_stack([to_world, position]).tolist(), [0, 0, 0, 1]]
        frames.append({"file_path": f"./images/{number}{suffix}", "transform_matrix": matrix})
    lens = lens or {"fl_x": 2 * FOCAL, "fl_y": 2 * FOCAL, "cx": 2 * centre[0], "cy": 2 * centre[1], "w": 160, "h": 120}
    (folder / name).write_text(json.dumps(lens | {"frames": frames}))


def colmap(folder, count=3):
    (folder / "cameras.txt").parent.mkdir(parents=True)
    (folder / "cameras.txt").write_text(f"1 SIMPLE_PINHOLE {SIZE[0]} {SIZE[1]} {FOCAL} {CENTRE[0]} {CENTRE[1]}\n")
    (folder / "points3D.txt").touch()
    lines = []
    for number, turn in enumerate(TURNS[:count]):
        dots(folder.parents[1] / f"images/{number}.png", pinhole(turn))
        x, y, z, w = Rotation.from_matrix(turn).as_quat()
        lines.append(f"{number + 1} {w} {x} {y} {z} 0 0 {DISTANCE} 1 {number}.png\n\n")
    (folder / "images.txt").write_text("".join(lines))


@pytest.mark.parametrize("exif", [1, 3, 6, 8])
def test_nerfstudios_cameras_project_onto_upright_images_that_were_halved(tmp_path, exif):
    nerf(tmp_path / "fox", exif=exif)
    found = read_source(tmp_path / "fox")
    assert (found.format, found.problems, set(found.manifest["object"])) == ("nerf", [], {"fox"})
    assert_projects(found.manifest)


def test_the_first_nerf_gives_an_angle_and_no_suffix(tmp_path):
    nerf(tmp_path, "transforms_test.json", centre=(40, 30), suffix="", camera_angle_x=2 * np.arctan(40 / FOCAL))
    save(tmp_path / "images/0_depth_0001.png")
    manifest = read_source(tmp_path).manifest
    assert manifest["subset"].tolist() == ["test"] * 3 and "split" not in manifest
    assert_projects(manifest)


def test_missing_frames_are_counted_and_unlisted_ones_kept(tmp_path):
    for name in ("cups/a", "cups/b"):
        nerf(tmp_path / name)
    (tmp_path / "cups/a/images/1.png").rename(tmp_path / "cups/a/images/10.png")
    save(tmp_path / "cups/a/images_2/0.png")
    found = read_source(tmp_path)
    assert found.problems[0].startswith("1 of the 6 frames") and "10.png" in found.problems[1]
    assert found.manifest[["category", "object", "frame"]].values[:3].tolist() == [["cups", "a", n] for n in (0, 2, 1)]
    assert found.manifest["qw"].isna().tolist() == [False, True, False, False, False, False]
    assert len(make_pairs(found.manifest, found.scheme, 180)) == 4


def test_a_capture_among_plain_folders_is_read_as_it_is_alone(tmp_path):
    nerf(tmp_path / "a")
    save(tmp_path / "a/images_2/0.png")
    save(tmp_path / "b/0.png")
    found = read_source(tmp_path).manifest
    assert found["object"].tolist() == ["a", "a", "a", "b"] and found["qw"].count() == 3


def edit(file, each=lambda number: {}, **top):
    scene = json.loads(file.read_text())
    frames = [frame | each(number) for number, frame in enumerate(scene["frames"])]
    file.write_text(json.dumps(scene | top | {"frames": frames}))


ACROSS, DOWN = 2 * np.arctan(np.array(SIZE) / 2 / FOCAL)


@pytest.mark.parametrize(
    ("top", "own"),
    [
        ({"camera_angle_y": DOWN}, {}),
        ({"x_fov": np.degrees(ACROSS), "fl_x": 7}, {}),
        ({"fl_y": FOCAL}, {}),
        ({"fl_x": 7, "fl_y": 7}, {"camera_angle_x": ACROSS}),
    ],
)
def test_instant_ngps_ways_to_give_a_focal_length(tmp_path, top, own):
    nerf(tmp_path, centre=(40, 30), **top)
    edit(tmp_path / "transforms.json", lambda number: own)
    assert_projects(read_source(tmp_path).manifest)


def test_a_rolling_shutter_starts_at_its_first_pose_and_a_panorama_has_no_focal_length(tmp_path):
    nerf(tmp_path)
    file = tmp_path / "transforms.json"
    file.write_text(file.read_text().replace("transform_matrix", "transform_matrix_start"))
    assert_projects(read_source(tmp_path).manifest)
    edit(file, camera_model="EQUIRECTANGULAR", val_filenames=["images/1.png"])
    manifest = read_source(tmp_path).manifest
    assert "fx" not in manifest and manifest["subset"].fillna("").tolist() == ["", "val", ""]


@pytest.mark.parametrize("kind", ["tripod", "fisheye", "object", "alpha"])
def test_only_a_mask_round_the_object_is_its_outline(tmp_path, kind):
    nerf(tmp_path)
    for number in range(3):
        mask = Image.new("L", SIZE)
        kept = {"tripod": (0, 0, 80, 50 + number), "fisheye": (2, 2, 78, 58)}.get(kind, (20, 20, 50, 40 + number))
        mask.paste(255, kept)
        mask.save(save(tmp_path / (f"images/{number}.png.alpha.png" if kind == "alpha" else f"keep/{number}.png")))
        save(tmp_path / f"lidar/{number}.png")
    named = {"depth_file_path": "lidar"} | ({} if kind == "alpha" else {"mask_path": "keep"})
    edit(tmp_path / "transforms.json", lambda number: {key: f"{home}/{number}.png" for key, home in named.items()})
    found = read_source(tmp_path)
    assert (len(found.manifest), found.problems, "mask" in found.manifest) == (3, [], kind in ("object", "alpha"))


@pytest.mark.parametrize("home", ["photos", "images_2"])
@pytest.mark.parametrize("format", ["nerf", "colmap"])
def test_images_are_found_in_a_folder_of_another_name_or_as_smaller_copies(tmp_path, format, home):
    pytest.importorskip("pycolmap")
    nerf(tmp_path) if format == "nerf" else colmap(tmp_path / "sparse/0")
    for other in ("images_16", "masks"):
        save(tmp_path / other / "0.png")
    (tmp_path / "images").rename(tmp_path / home)
    found = read_source(tmp_path)
    assert (found.format, found.problems, len(found.manifest)) == (format, [], 3)
    assert_projects(found.manifest)


@pytest.mark.parametrize("given", ["", "mug", "mug/dense", "mug/dense/0"])
def test_a_dense_workspace_is_named_after_its_object(tmp_path, given):
    pytest.importorskip("pycolmap")
    colmap(tmp_path / "mug/sparse/0")
    shutil.copytree(tmp_path / "mug/sparse/0", tmp_path / "mug/dense/0/sparse")
    (tmp_path / "mug/images").rename(tmp_path / "mug/dense/0/images")
    found = read_source(tmp_path / given)
    assert found.manifest["object"].tolist() == ["mug"] * 3 and "category" not in found.manifest
    assert found.problems == []


def test_colmaps_copies_are_no_views_and_what_is_left_out_is_named(tmp_path):
    pytest.importorskip("pycolmap")
    for name in ("mug", "mug/dense/0", "mug/my output", "jar/colmap", "pot"):
        colmap(tmp_path / name / "sparse/0")
    shutil.rmtree(tmp_path / "pot/images")
    found = read_source(tmp_path)
    assert found.manifest["object"].tolist() == ["jar"] * 3 + ["mug"] * 3
    assert found.manifest["path"].iloc[-1].endswith("mug/images/2.png")
    assert len(found.problems) == 1 and "pot/sparse/0" in found.problems[0]
    (tmp_path / "pot/sparse/0/points3D.txt").unlink()
    with pytest.raises(InputError, match="pot/sparse/0: it has no points3D"):
        read_source(tmp_path, "colmap")


MIRROR = json.dumps({"frames": [{"file_path": "images/0.png", "transform_matrix": np.diag([1, 1, -1, 1]).tolist()}]})
GONE = json.dumps({"frames": [{"file_path": "x.png", "transform_matrix": np.eye(4).tolist()}]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "line 1"), ('{"flip": 1}', "frames"), ("[]", "list"), (MIRROR, "mirrors"), (GONE, "x.png")],
)
def test_with_unusable_cameras_a_folder_is_plain_frames_unless_they_were_asked_for(tmp_path, text, cause):
    nerf(tmp_path)
    (tmp_path / "transforms.json").write_text(text)
    found = read_source(tmp_path)
    assert found.format == "objects" and len(found.manifest) == 3 and cause in found.problems[-1]
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path, "nerf")


@pytest.mark.parametrize("kind", ["txt", "bin"])
def test_the_largest_colmap_model_projects(tmp_path, kind):
    pycolmap = pytest.importorskip("pycolmap")
    colmap(tmp_path / "sparse/0", count=2)
    colmap(model := tmp_path / "sparse/1")
    if kind == "bin":
        pycolmap.Reconstruction(model).write_binary(model)
        for file in model.glob("*.txt"):
            file.unlink()
    found = read_source(tmp_path)
    assert (found.format, found.problems, len(found.manifest)) == ("colmap", [], 3)
    assert_projects(found.manifest)
    (model / f"images.{kind}").write_bytes((model / f"images.{kind}").read_bytes()[:40])
    assert f"Cannot use {model}" in read_source(tmp_path).problems[-1]


def test_without_pycolmap_the_install_line_is_given(tmp_path, monkeypatch):
    colmap(tmp_path / "sparse/0")
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    found = read_source(tmp_path)
    assert "pip install pycolmap" in found.problems[-1] and not has_orientation(found.manifest)


def rigid(*rotations):
    return [np.block([[one, np.ones((3, 1))], [np.zeros((1, 3)), 1]]).round(6).ravel().tolist() for one in rotations]


def test_bop_gives_each_object_its_box_mask_pose_and_symmetry(tmp_path):
    scene, tables = tmp_path / "test/000002", {"gt": {}, "gt_info": {}, "camera": {}}
    for number, turn in enumerate(TURNS):
        dots(scene / f"rgb/{number:06}.png", pinhole(turn))
        for kind in (f"mask_visib/{number:06}_000000", f"mask_visib/{number:06}_000001", f"depth/{number:06}"):
            save(scene / f"{kind}.png")
        tables["gt"][number] = [{"obj_id": one, "cam_R_m2c": turn.ravel().tolist()} for one in (5, 7, 7)]
        shown = [([-2, 4, 30, 20], 1), ([40, 10, 20, 30], 0.5), ([-1, -1, -1, -1], 0)]
        tables["gt_info"][number] = [{"bbox_obj": box, "visib_fract": share} for box, share in shown]
        tables["camera"][number] = {"cam_K": [FOCAL, 0, CENTRE[0] - 0.5, 0, FOCAL, CENTRE[1] - 0.5, 0, 0, 1]}
    for name, table in tables.items():
        (scene / f"scene_{name}.json").write_text(json.dumps(table))
    (scene / "rgb/000002.png").unlink()
    (tmp_path / "models").mkdir()
    can = {"symmetries_continuous": [{"axis": [0, 0, 1]}], "symmetries_discrete": rigid(np.diag([1, -1, -1]))}
    (tmp_path / "models/models_info.json").write_text(json.dumps({"5": {"diameter": 9}, "7": can}))
    found = read_source(tmp_path / "test")
    manifest = found.manifest
    assert [problem[:9] for problem in found.problems] == ["1 images ", "2 objects"]
    assert manifest["object"].tolist() == ["obj_000005", "obj_000007"] * 2
    assert boxes(manifest)[:2] == [(-2, 4, 29, 25), (40, 10, 61, 41)]
    assert manifest["mask"][3].endswith("mask_visib/000001_000001.png")
    assert manifest["symmetry"].fillna("").tolist()[:2] == ["", "z:inf; x:2"]
    assert len(make_pairs(manifest, found.scheme, 180)) == 2
    assert_projects(manifest)


@pytest.mark.parametrize("group", ["C7", "D4", "O", "I"])
def test_bops_lists_of_symmetries_survive_as_text(group):
    askew = Rotation.random(None, 0)
    listed = (askew * Rotation.create_group(group) * askew.inv()).as_matrix()
    found = symmetry_group(symmetry_text({"symmetries_discrete": rigid(*listed)}))
    assert len(found) == len(listed) and degrees_between(found[:, None], listed).min(axis=0).max() < 0.1


@pytest.mark.parametrize(("degrees", "text"), [([177], "z:2"), ([90], "z:4"), ([88, 179, 271], "z:4")])
def test_a_measured_symmetry_has_the_order_that_was_meant(degrees, text):
    listed = Rotation.from_rotvec(np.outer(degrees, [0, 0, 1]), degrees=True).as_matrix()
    assert symmetry_text({"symmetries_discrete": rigid(*listed)}) == text


def test_fox(real):
    found = read_source(real / "fox")
    assert len(found.manifest) == 50 and found.problems[0].startswith("17 of the 67")
    rotations = dict(zip(found.manifest["path"].str[-8:-4], orientations(found.manifest), strict=True))
    assert degrees_between(rotations["0084"], rotations["0089"]) == pytest.approx(22.3, abs=0.05)
    assert all(rotation[1, 2] < -0.5 for rotation in rotations.values())  # the world's up is up in each image
