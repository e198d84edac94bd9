import numpy as np
import pandas as pd
import pytest
import trimesh
from PIL import Image

from pairs.errors import InputError
from pairs.render import meshes, render
from pairs.render.parts import points


def export(mesh, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    mesh.export(path)
    return path


def first_view(tmp_path, **options):
    manifest = render(tmp_path / "out", meshes=tmp_path / "in", layout="ring", images=1, size=32, **options)
    row = pd.read_csv(manifest).iloc[0]
    return np.asarray(Image.open(manifest.parent / row["path"])).astype(int)


@pytest.mark.parametrize("suffix", ["obj", "glb", "ply"])
def test_vertex_colours_are_kept(tmp_path, suffix):
    ball = trimesh.creation.icosphere(1, radius=300).apply_translation([900, 0, 50])
    ball.visual.vertex_colors = [220, 20, 220]
    export(ball, tmp_path / f"in/ball/one.{suffix}")
    red, green, blue = first_view(tmp_path)[16, 16]
    assert min(red, blue) > max(100, 2 * green)


@pytest.mark.parametrize("suffix", ["obj", "glb"])
def test_a_texture_is_the_right_way_up(tmp_path, suffix):
    ball, picture = trimesh.creation.icosphere(2), np.zeros((16, 16, 3), np.uint8)
    picture[:8, :, 0] = picture[8:, :, 2] = 255
    ball.visual = trimesh.visual.TextureVisuals(0.5 + 0.4 * ball.vertices[:, :2], image=Image.fromarray(picture))
    export(ball, tmp_path / f"in/ball/one.{suffix}")
    image = first_view(tmp_path)
    assert (image[8, 16].argmax(), image[27, 16].argmax()) == (0, 2)


@pytest.mark.parametrize(
    ("suffix", "up", "axis"), [("stl", None, 2), ("glb", None, 1), ("stl", "x", 0), ("obj", "-y", 1)]
)
def test_the_up_axis_stands_up_and_the_mesh_is_centred(tmp_path, suffix, up, axis):
    tip = np.eye(3)[axis] * (-1 if up == "-y" else 1)
    cone = trimesh.creation.cone(10, 80).apply_transform(trimesh.geometry.align_vectors([0, 0, 1], tip))
    export(cone, tmp_path / f"cone.{suffix}")
    (found,) = meshes.find_meshes(tmp_path, up)
    parts = found.parts((0, 0, 0), 1)
    corners = points(parts)
    assert corners[corners[:, 2].argmax()] == pytest.approx([0, 0, 4 / np.hypot(4, 1)], abs=1e-3)
    assert np.linalg.det(parts[0].corners).sum() > 0  # not mirrored


@pytest.mark.parametrize("scene", ["turntable", "street"])
def test_meshes_without_colours_are_painted_and_share_the_images(tmp_path, scene, command):
    for name in ("box/=1+1.STL", "box/b.obj", "pole/a.ply"):
        export(trimesh.creation.box((1, 2, 3)), tmp_path / "in" / name)
    arguments = "render", tmp_path / "out", "--scene", scene, "--meshes", tmp_path / "in", "--size", 16, "--images", 10
    code, _, err = command(*arguments)
    table = pd.read_csv(tmp_path / "out/manifest.csv")
    assert code == 0 and "painted" in err and len(table) == 10
    assert set(table["category"] + "/" + table["object"]) == {"box/'=1+1", "box/b", "pole/a"}
    export(trimesh.creation.box((3, 2, 1)), tmp_path / "in/box/b.obj")
    assert "--meshes" in command(*arguments)[2]


@pytest.mark.parametrize("suffix", ["obj", "glb", "ply", "stl"])
@pytest.mark.parametrize("kept", [0, 100])
def test_an_empty_or_damaged_mesh_is_named_before_anything_is_written(tmp_path, suffix, kept):
    file = export(trimesh.creation.icosphere(1), tmp_path / f"in/ball/bad.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"bad.{suffix}"):
        render(tmp_path / "out", meshes=tmp_path / "in")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_FACES"])
def test_a_mesh_past_a_limit_is_named(tmp_path, monkeypatch, limit):
    export(trimesh.creation.box(), tmp_path / "in/big.stl")
    monkeypatch.setattr(meshes, limit, 11)
    with pytest.raises(InputError, match=r"big.stl.*limit"):
        render(tmp_path / "out", meshes=tmp_path / "in")


def textured(folder, named, colour=(255, 0, 0)):
    (folder / "tex").mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (4, 4), colour).save(folder / "tex/t.png")
    (folder / "a.mtl").write_bytes(f"# créé\nnewmtl m\nmap_Kd {named}\n".encode("cp1252"))
    shape = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nusemtl m\nf 1/1 2/2 3/3\n"
    (folder / "a.obj").write_bytes(f"# créé\nmtllib a.mtl\n{shape}".encode("cp1252"))
    return meshes.find_meshes(folder, None)


def test_a_windows_export_keeps_its_texture_which_is_part_of_the_checksum(tmp_path):
    (mesh,) = textured(tmp_path, "tex\\t.png")
    assert mesh.parts(None, 1)[0].texture[0, 0].tolist() == [1, 0, 0]
    assert meshes.check_meshes([mesh]) != meshes.check_meshes(textured(tmp_path, "tex\\t.png", (0, 0, 255)))


def test_what_is_left_out_is_named(tmp_path, capsys):
    (tmp_path / "b.fbx").touch()
    meshes.check_meshes(textured(tmp_path, "gone.png"))
    said = capsys.readouterr().err
    assert "b.fbx" in said and "without gone.png" in said
    export(trimesh.creation.box(), tmp_path / "c.stl")
    with pytest.raises(InputError, match="some of the 2 meshes"):
        render(tmp_path / "out", meshes=tmp_path, images=1)
