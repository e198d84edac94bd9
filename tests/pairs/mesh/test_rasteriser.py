import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.distance import pdist

from pairs.mesh import render
from pairs.render import packing
from pairs.render.engine import mitsuba
from tests.pairs.mesh.solids import posed

CAMERA, SIZE = (70, 62, 20.3, 17.6), (44, 36)


def _soup():
    corners = np.random.default_rng(0).normal(size=(60, 3))
    return trimesh.Trimesh(corners, np.arange(60).reshape(-1, 3))


def _inside_out():
    return trimesh.Trimesh((box := trimesh.creation.box()).vertices, box.faces[:, ::-1])


SOLIDS = {
    "torus": lambda: trimesh.creation.torus(30, 10).apply_translation((500, -200, 90)),
    "thin triangles": lambda: trimesh.creation.cylinder(0.01, 0.1, sections=400),
    "open": _soup,
    "inside out": _inside_out,
}


@pytest.mark.parametrize("name", SOLIDS)
@pytest.mark.parametrize("place", [(0.6, -0.4, 4), (0.1, 0.2, 0.3)], ids=["ahead", "round the camera"])
def test_every_pixel_shows_what_mitsubas_ray_meets(name, place, pack, tmp_path):
    mesh, mi = pack(SOLIDS[name]()), mitsuba("scalar")
    pose = posed(mesh, 1, place)
    scene = mi.load_dict({"type": "scene", "part": {"type": "ply", "filename": str(tmp_path / "part.ply")}})
    y, x = np.indices(SIZE[::-1]).reshape(2, -1)
    rays = np.column_stack([(x - CAMERA[2]) / CAMERA[0], (y - CAMERA[3]) / CAMERA[1], 1 + 0 * x])
    origin = (-pose[:3, 3] @ pose[:3, :3]).tolist()
    hits = [scene.ray_intersect(mi.Ray3f(origin, ray.tolist())) for ray in rays @ pose[:3, :3]]
    met = np.array([hit.is_valid() for hit in hits])
    depth, points, normals = (np.array([getattr(hit, key) for hit in hits])[met] for key in ("t", "p", "n"))
    normals = normals @ pose[:3, :3].T
    normals *= -np.sign((normals * rays[met]).sum(axis=1, keepdims=True))

    seen = render(mesh, pose, CAMERA, SIZE, detail=0)
    assert met.sum() > 30
    np.testing.assert_array_equal(seen.mask.ravel(), met)
    np.testing.assert_allclose(seen.depth[seen.mask], depth, atol=1e-3 * mesh.radius)
    np.testing.assert_allclose(seen.points[seen.mask], points, atol=1e-3 * mesh.radius)
    assert (seen.normals[seen.mask] * normals).sum(axis=1).min() > np.cos(np.radians(25))


def test_edges_through_pixel_centres_leave_no_gap(pack):
    mesh, pose = pack(trimesh.creation.box((8, 8, 2)).subdivide().subdivide()), np.eye(4)
    pose[2, 3] = 17
    assert render(mesh, pose, (16, 16, 5, 5), (11, 11)).mask.tolist() == np.pad(np.ones((9, 9)), 1).tolist()


@pytest.mark.parametrize("place", [(0, 0, -5), (50, 0, 5), (0, 50, 5), (0, 0, 1e5)])
def test_a_mesh_out_of_sight_gives_empty_images(place, pack):
    mesh = pack(trimesh.creation.icosphere(4))
    seen = render(mesh, posed(mesh, 0, place), CAMERA, SIZE)
    assert not any(image.any() for image in (seen.mask, seen.colours, seen.normals, seen.points, seen.depth))


@pytest.mark.parametrize("textured", [True, False])
@pytest.mark.parametrize("detail", [0, 3])
def test_colours_stay_where_the_file_has_them(textured, detail, pack):
    """Red rises along x and green along y."""
    ball = trimesh.creation.icosphere(5)
    shares = (ball.vertices[:, :2] + 1) / 2
    if textured:
        y, x = np.indices((256, 256), np.uint8)
        image = Image.fromarray(np.dstack([x, 255 - y, 0 * x]))
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=image)
        ball.visual = trimesh.visual.TextureVisuals(0.1 + 0.8 * shares, material)
    else:
        ball.visual.vertex_colors = np.pad(25.5 + 204 * shares, ((0, 0), (0, 1))).round().astype(np.uint8)
    mesh = pack(ball, "ball.glb" if textured else "ball.ply", up="y")
    seen = render(mesh, posed(mesh, 2), CAMERA, SIZE, detail)
    assert mesh.has_colour
    expected = 127.5 + 102 * seen.points[seen.mask] * (1, 1, 0) - (0, 0, 127.5)
    np.testing.assert_allclose(seen.colours[seen.mask], expected, atol=4)


def test_a_level_of_detail_keeps_the_outline_and_the_surface(pack):
    mesh = pack(trimesh.creation.torus(3, 1, 150, 80))
    assert len(mesh.level_of_detail(mesh.radius / 16).faces) < len(mesh.faces) / 3
    pose, camera = posed(mesh, 3), (200, 200, 48, 48)
    exact, quick = (render(mesh, pose, camera, (96, 96), detail) for detail in (0, 3))
    assert (exact.mask ^ quick.mask).sum() < 0.01 * exact.mask.sum()
    assert np.median(np.abs(exact.depth - quick.depth)[exact.mask]) < 0.002 * mesh.radius


def test_packing_keeps_the_files_coordinates_and_limits_the_faces(pack, monkeypatch):
    monkeypatch.setattr(packing, "_MOST_FACES", 3000)
    ring = trimesh.creation.torus(30, 10, 100, 30).apply_scale((1, 0.7, 1)).apply_translation((500, -200, 90))
    mesh = pack(ring, "ring.stl", up="y")
    assert 500 < len(mesh.faces) <= 3000 and not mesh.has_colour
    np.testing.assert_allclose([*mesh.centre, mesh.radius], [500, -200, 90, 40], atol=0.3)
    assert mesh.diameter == pytest.approx(pdist(mesh.vertices).max())
    assert (mesh.upright @ [0, 1, 0]).tolist() == [0, 0, 1]


def test_an_export_can_import_it():
    code = "import sys, pairs.mesh; print({'torch', 'trimesh', 'mitsuba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
