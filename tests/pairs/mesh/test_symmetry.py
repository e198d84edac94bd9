import json

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from trimesh import creation
from trimesh.transformations import euler_matrix

from discnn.gallery.meshes import checked
from pairs.errors import InputError

ANYWHERE = euler_matrix(0.4, 1.1, -0.7)
ANYWHERE[:3, 3] = 300, -50, 80


def with_pin():
    return creation.box((10, 10, 2)) + creation.cylinder(0.15, 0.6).apply_translation((3, 1, 1.2))


def striped():
    """Red at both ends of one diagonal, which leaves half of a square slab's turns."""
    slab = creation.box((10, 10, 2)).subdivide().subdivide()
    is_red = (np.abs(slab.triangles_center[:, :2]).min(axis=1) > 2.5) & (slab.triangles_center[:, :2].prod(axis=1) > 0)
    slab.visual.face_colors = np.where(is_red[:, None], (200, 30, 30), 200).astype(np.uint8)
    return slab


SOLIDS = {
    "brick": (lambda: creation.box((1, 2, 3)), 4),
    "square slab": (lambda: creation.box((10, 10, 2)), 8),
    "cube": (creation.box, 24),
    "hexagonal bar": (lambda: creation.cylinder(1, 3, sections=6), 12),
    "pyramid": (lambda: creation.cone(1, 3, sections=5), 5),
    "cone": (lambda: creation.cone(1, 3, sections=64), 360),
    "tube": (lambda: creation.annulus(1, 2, 3, sections=64), 720),
    "slab with a small pin": (with_pin, 1),
    "striped slab": (striped, 4),
}


@pytest.mark.parametrize("name", SOLIDS)
def test_a_solids_turns_are_found_wherever_it_lies(name, pack):
    make, count = SOLIDS[name]
    mesh = pack(make().apply_transform(ANYWHERE), symmetry=None)
    assert len(mesh.symmetries) == count
    np.testing.assert_allclose(mesh.symmetries[0], np.eye(4), atol=1e-9)
    moved = np.concatenate([trimesh.transform_points(mesh.vertices, one) for one in mesh.symmetries[::7]])
    assert KDTree(mesh.vertices).query(moved)[0].max() < (0.025 if count > 100 else 0.004) * mesh.diameter


def test_a_declared_axis_runs_through_the_body_and_not_the_centroid(pack):
    mug = creation.annulus(3.6, 4, 9, sections=64) + creation.box((5, 2, 7)).apply_translation((6.5, 0, 0))
    mesh = pack(mug.apply_translation((100, 20, 0)), symmetry="z:inf")
    assert len(mesh.symmetries) == 360
    np.testing.assert_allclose(mesh.symmetries @ (100, 20, 7, 1), np.tile((100, 20, 7, 1), (360, 1)), atol=0.05)


def test_bops_list_comes_before_the_shape_and_after_the_flag(pack, tmp_path):
    flip = [1, 0, 0, 0, 0, -1, 0, 4, 0, 0, -1, 0, 0, 0, 0, 1]
    turning = {"symmetries_discrete": [flip], "symmetries_continuous": [{"axis": [0, 0, 1], "offset": [1, 2, 0]}]}
    (tmp_path / "models_info.json").write_text(json.dumps({"1": {}, "2": turning}))
    assert len(pack(creation.box(), "obj_000001.ply", symmetry=None).symmetries) == 1
    assert len(pack(creation.box(), "obj_000002.ply", symmetry="z:2").symmetries) == 2
    listed = pack(creation.box(), "obj_000002.ply", symmetry=None).symmetries
    np.testing.assert_allclose(listed @ (1, 2, 5, 1), np.repeat([(1, 2, 5, 1), (1, 2, -5, 1)], 315, axis=0))


def test_the_flag_is_checked_at_once(tmp_path):
    creation.box().export(tmp_path / "box.stl")
    assert checked([tmp_path / "box.stl"], None, "None")[0].symmetry == ""
    with pytest.raises(InputError, match="not a symmetry"):
        checked([tmp_path / "box.stl"], None, "round")
