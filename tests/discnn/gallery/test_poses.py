"""From a head's answer to a refined pose, on renders whose poses are known."""

from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from discnn.gallery import detection, locating
from discnn.gallery.poses import box, refine
from discnn.gallery.poses.estimation import PoseReader, Reading, Surface
from discnn.gallery.poses.viewpoints import Viewpoints, fragment_maps
from discnn.gallery.recognizer import Recognizer
from discnn.metrics.pose import mssd
from pairs.images import Picture
from pairs.manifest import QUATERNION
from pairs.mesh import render
from pairs.rotations import degrees_between
from tests.discnn.gallery.shop import new_gallery
from tests.pairs.mesh.solids import packed, posed
from tests.toys import save

CAMERA, SIZE = (420, 400, 150.5, 125), (320, 240)
# The unit, the file with its up axis, where the object lies in the file, and whether it has colours.
FILES = {
    "millimetres, z up": (40, "part.ply", "z", (0, 0, 0), True),
    "metres, y up, far from the origin": (0.04, "part.glb", "y", (3, -1, 2), True),
    "no colour": (40, "part.stl", "z", (200, 0, 0), False),
}


def part(folder, scale, name, up, place, has_colour):
    pieces = [((2, 1.2, 0.4), (0, 0, 0)), ((0.4, 1.1, 1.3), (0.75, 0, 0.8)), ((0.5, 0.5, 0.6), (-0.6, 0.3, 0.45))]
    solid = trimesh.util.concatenate([trimesh.creation.box(size).apply_translation(at) for size, at in pieces])
    if has_colour:
        solid.visual.vertex_colors = np.random.default_rng(0).integers((150, 20, 20), (255, 140, 90), (24, 3), np.uint8)
    return packed(solid.apply_scale(scale).apply_translation(place), folder / name, up)


@pytest.fixture
def mesh(tmp_path):
    return part(tmp_path, *FILES["millimetres, z up"])


def clutter(seed):
    blots = np.random.default_rng(seed).integers(0, 150, (24, 32, 3), np.uint8)
    return cv2.resize(blots, SIZE, interpolation=cv2.INTER_CUBIC)


def photograph(mesh, pose, seed=0):
    """Lit from one side, and averaged over two by two rays a pixel."""
    fx, fy, cx, cy = CAMERA
    seen = render(mesh, pose, (2 * fx, 2 * fy, 2 * cx + 0.5, 2 * cy + 0.5), (640, 480), detail=0)
    lit = seen.colours * (0.55 + 0.6 * (seen.normals @ (0.5, -0.5, -0.7)).clip(0))[..., None]
    pixels = np.where(seen.mask[..., None], lit.clip(0, 255), cv2.resize(clutter(seed), (640, 480))).astype(np.uint8)
    return Picture(cv2.resize(pixels, SIZE, interpolation=cv2.INTER_AREA), intrinsics=CAMERA)


def learned(mesh, truth, wrong):
    """A surface, and a reader whose head sees the true pose but takes the share ``wrong`` of cells for other places."""
    rng = np.random.default_rng(0)
    corners = mesh.vertices[mesh.faces[rng.integers(len(mesh.faces), size=200)]]
    centres = ((rng.dirichlet([1, 1, 1], 200)[..., None] * corners).sum(axis=1) - mesh.centre) / mesh.radius
    seen = render(mesh, truth, CAMERA, SIZE)
    painted = np.where(seen.mask[..., None], 120 + 100 * (seen.points - mesh.centre) / mesh.radius, 0).astype(np.uint8)

    def head(crop):
        cells = crop[3::7, 3::7].astype(np.float32)
        places = np.where(rng.random((24, 24, 1)) < wrong, rng.uniform(-0.5, 0.5, cells.shape), (cells - 120) / 100)
        return [np.dstack([places, np.ones((24, 24))]), np.where(cells.min(axis=2) > 20, 3.0, -3.0)]

    prototypes = 30 * np.column_stack([2 * centres, -(centres**2).sum(axis=1)])  # less the squared distance
    return PoseReader(head, 168), Surface(prototypes, Viewpoints(mesh, fragment_maps(mesh, centres))), painted


def error(mesh, pose, truth):
    return mssd(pose, truth, mesh.vertices, mesh.symmetries) / mesh.diameter


@pytest.mark.parametrize(("seed", "file"), list(enumerate(FILES)))
def test_the_chain_finds_an_off_centre_pose_in_the_files_own_frame(seed, file, tmp_path):
    mesh = part(tmp_path, *FILES[file])
    truth = posed(mesh, seed, (1.9, -1.2, 8))
    reader, surface, painted = learned(mesh, truth, wrong=0.4)
    first = reader.first_look(painted, box(mesh, truth, CAMERA) + np.array([5, -3, -2, -6])).placings(surface)[0]
    rough = surface.viewpoints.pose(reader.second_look(painted, surface, first).placings(surface, first)[0], CAMERA)
    assert degrees_between(rough[None, :3, :3], truth[None, :3, :3]) < 15 and error(mesh, rough, truth) < 0.5
    assert error(mesh, refine(mesh, rough, photograph(mesh, truth, seed)).pose, truth) < 0.05  # BOP's strictest


def test_placings_that_a_symmetry_explains_are_of_one_side(tmp_path):
    brick = packed(trimesh.creation.box((6, 4, 3)), tmp_path / "brick.stl", symmetry="z:2")
    viewpoints = Viewpoints(brick, np.zeros((400, 48, 48), np.uint8))
    sides = viewpoints.sides(np.zeros(6, int), np.radians([0, 20, 185, 90, 45, 280]))  # from above
    assert [side.tolist() for side in sides] == [[0, 1, 2], [3, 5], [4]]


def test_a_pose_from_the_side_that_the_head_likes_less_is_found_by_its_edges(mesh):
    """The head sees mostly a pose that is turned half round. The photograph shows the true one."""
    truth = posed(mesh, 2, (0, 0, 8))
    flipped = truth @ trimesh.transformations.rotation_matrix(np.pi, truth[2, :3], mesh.centre)
    (reader, surface, right), wrong = learned(mesh, truth, 0), learned(mesh, flipped, 0)[2]

    def misled(stage):
        readings = [stage(reader, pixels) for pixels in (right, wrong)]
        is_wrong = np.arange(24 * 24)[:, None] % 13 < 7
        embeddings = [
            np.where(is_wrong, *pair[::-1]) for pair in zip(*(one.embeddings for one in readings), strict=True)
        ]
        visible = [
            np.where(is_wrong[:, 0], *pair[::-1]) for pair in zip(*(one.visible for one in readings), strict=True)
        ]
        return Reading(readings[0].crops, embeddings, visible)

    both = SimpleNamespace(
        first_look=lambda _, box: misled(lambda own, pixels: own.first_look(pixels, box)),
        second_look=lambda _, *rest: misled(lambda own, pixels: own.second_look(pixels, *rest)),
    )
    place = box(mesh, truth, CAMERA)
    first = surface.viewpoints.pose(both.first_look(None, place).placings(surface)[0], CAMERA)
    assert error(mesh, first, truth) > 0.5
    found = locating.locate(both, photograph(mesh, truth), {"part": surface}, place, 0.9)["part"]
    assert error(mesh, found.pose, truth) < 0.05


@pytest.mark.parametrize("file", list(FILES)[:2])
def test_identify_turns_a_trained_mesh_as_its_own_views_are_turned(file, tmp_path, monkeypatch):
    """The truth is the rotation of a view that the gallery renders, seen off the optical axis."""
    monkeypatch.setattr("discnn.gallery.meshes.VIEWS", 6)
    mesh, (_, name, up, *_) = part(tmp_path, *FILES[file]), FILES[file]
    (gallery := new_gallery(tmp_path / "parts")).add(tmp_path / name, up=up)
    expected = Rotation.from_quat(gallery.views()[2].rotation, scalar_first=True)
    truth, sight = np.eye(4), Rotation.from_euler("y", 12, degrees=True)
    truth[:3, :3] = (sight * expected).as_matrix() @ mesh.upright
    truth[:3, 3] = sight.apply([0, 0, 7 * mesh.radius]) - truth[:3, :3] @ mesh.centre
    surface = SimpleNamespace(viewpoints=SimpleNamespace(mesh=mesh))
    monkeypatch.setattr(Recognizer, "heads", lambda *_: SimpleNamespace(surface=lambda *_: surface))
    monkeypatch.setattr(Recognizer, "pose_reader", lambda *_: None)
    monkeypatch.setattr(locating, "locate", lambda *_: {"part": locating.Located(np.zeros(4), 9, truth, 0.8)})
    answer, without = gallery.identify([Picture(clutter(0), intrinsics=CAMERA), clutter(0)])
    assert (Rotation.from_quat(answer.rotation, scalar_first=True) * expected.inv()).magnitude() < 1e-4
    assert answer.pose == truth.tolist() and without.rotation == answer.rotation and "pose" not in without
    save(tmp_path / "seen.png", clutter(0))
    row = {"path": tmp_path / "seen.png", "object": "part"} | dict(zip(QUATERNION, answer.rotation, strict=True))
    assert gallery.evaluate(pd.DataFrame([row])).answers["degrees"][0] < 0.1


def test_a_different_pose_that_fits_as_well_halves_the_confidence(mesh):
    def located(seed, odds):
        return locating.Located(np.zeros(4), odds, posed(mesh, seed, (0, 0, 8)), 0.9)

    cases = [(0, 999), (1, 999)], [(0, 999), (0, 999)], [(1, 1), (0, 99)]
    found = [locating._against_the_others([located(*one) for one in case], mesh) for case in cases]
    assert [one.pose_confidence for one in found] == pytest.approx([0.45, 0.9, 0.891])
    assert np.array_equal(found[2].pose, posed(mesh, 0, (0, 0, 8)))


def test_a_pose_that_explains_a_box_decides_between_two_names():
    name, chance = detection._likeliest({"nut": 0.6, "washer": 0.3}, {"nut": 0.25, "washer": 9})
    assert (name, chance) == ("washer", pytest.approx(2.7 / (0.15 + 2.7 + 0.1), abs=1e-4))


def test_cells_that_agree_on_no_pose_fit_worse(mesh):
    truth, fits = posed(mesh, 4, (-1, 1, 7)), []
    for wrong in (0, 1):
        reader, surface, painted = learned(mesh, truth, wrong)
        fits.append(reader.first_look(painted, box(mesh, truth, CAMERA)).placings(surface)[0].fit)
    assert fits[0] > fits[1] + 0.5


def test_a_right_pose_stays_right_and_agrees_better_than_wrong_ones(mesh):
    truth = posed(mesh, 5, (0, 0, 8))
    picture = photograph(mesh, truth)
    right = refine(mesh, truth, picture)
    assert error(mesh, right.pose, truth) < 0.02
    wrong = (
        refine(mesh, posed(mesh, 6, (0, 0, 8)), picture),
        refine(mesh, truth, Picture(clutter(1), intrinsics=CAMERA)),
    )
    assert right.agreement > 1.3 * max(one.agreement for one in wrong)


def test_a_plain_part_from_behind_has_its_outline_and_no_confidence(tmp_path):
    """Far away, a slab's outline is the same from both sides. Only one side shows its boss."""
    solids = [trimesh.creation.box((4, 3, 0.3)), trimesh.creation.box((2, 1.5, 0.8)).apply_translation((0, 0, -0.5))]
    slab, truth = packed(trimesh.util.concatenate(solids), tmp_path / "slab.stl"), np.eye(4)
    truth[:3, :3], truth[2, 3] = Rotation.from_euler("y", 30, degrees=True).as_matrix(), 20
    behind = truth @ trimesh.transformations.rotation_matrix(np.pi, (0, 1, 0))
    right, wrong = (refine(slab, pose, photograph(slab, truth)) for pose in (truth, behind))
    assert wrong.agreement > 0.3 and wrong.shading < 0.3 < 0.9 < right.shading
    assert locating.pose_chance(wrong) < 0.5 < 0.9 < locating.pose_chance(right)


@pytest.mark.parametrize(
    ("size", "pixels"), [((10, 0.5, 0.3), clutter(0)), ((6, 4, 3), np.full((240, 320, 3), 99, "u1"))]
)
def test_shading_says_nothing_of_a_thin_part_or_a_blank_picture(size, pixels, tmp_path):
    solid = packed(trimesh.creation.box(size), tmp_path / "solid.stl")
    found = refine(solid, posed(solid, 0, (0, 0, 8)), Picture(pixels, intrinsics=CAMERA))
    assert found.shading == pytest.approx(0.5, abs=0.05)


def test_a_partly_hidden_object_is_refined(mesh):
    truth = posed(mesh, 7, (0, 0, 7))
    picture = photograph(mesh, truth)
    picture.pixels[:, 170:] = 60, 130, 90
    start = truth.copy()
    start[:3, :3] = Rotation.from_rotvec((0.1, -0.1, 0.08)).as_matrix() @ truth[:3, :3]
    start[2, 3] *= 1.08
    assert error(mesh, refine(mesh, start, picture).pose, truth) < 0.05


@pytest.mark.parametrize("place", [(30, 0, 8), (0, 0, -8)])
def test_a_pose_out_of_view_is_left_alone(mesh, place):
    pose = posed(mesh, 0, place)
    refined = refine(mesh, pose, Picture(clutter(0), intrinsics=CAMERA))
    assert refined.agreement == 0 and np.array_equal(refined.pose, pose)


def test_the_box_is_that_of_the_render(mesh):
    pose = posed(mesh, 8, (1, 0.5, 7))
    x, y, width, height = cv2.boundingRect(render(mesh, pose, CAMERA, SIZE).mask.astype(np.uint8))
    np.testing.assert_allclose(box(mesh, pose, CAMERA), (x, y, x + width, y + height), atol=1.5)
