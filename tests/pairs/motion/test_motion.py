import json

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from benchmarks.motion import read_truth
from pairs.errors import InputError
from pairs.manifest import QUATERNION
from pairs.motion.file import read_motion
from pairs.readers import read_source
from pairs.render import render
from pairs.rotations import PairRotations, camera_axes, degrees_between, orientations
from pairs.schemes import Pairs
from tests.toys import save, stone, tiny


def test_rotations_from_angles_wrap():
    table = pd.DataFrame({"azimuth": [350.0, 10, 10], "elevation": [20.0, 20, 50]})
    turns = PairRotations(table, Pairs.none())(np.array([0, 1]), np.array([1, 2]))
    assert degrees_between(turns, np.eye(3)) == pytest.approx([20, 30])


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    for seed in (0, 1):
        stone(folder / f"meshes/stone/{seed}.glb", seed)
    return render(folder / "set", meshes=folder / "meshes", layout="ring", size=256, images=12)


def errors(file, manifest):
    pairs, axes = read_motion(file, manifest), camera_axes(manifest)
    found = PairRotations(manifest, pairs)(pairs.left, pairs.right)
    return degrees_between(found, axes[pairs.right] @ axes[pairs.left].swapaxes(1, 2))


def test_rendered_steps_are_measured_and_then_train(ring, tmp_path, command):
    from eval.experiment import evaluate, train

    file = tmp_path / "motion.csv"
    code, out, _ = command("motion", ring, "--scheme", "gaps:1,2,3", "--out", file, "--json")
    assert code == 0 and json.loads(out)["pairs"] == 24
    off = errors(file, read_source(ring).manifest)
    assert np.isfinite(off).mean() >= 0.85 and np.nanmax(off) < 3
    run = train(ring, tmp_path / "run", tiny(motion=str(file)))
    assert evaluate(run.folder)["rotation_error_degrees"] == pytest.approx(run.read_metrics()["rotation_error_degrees"])


def test_a_still_background_does_not_outvote_the_object(ring, tmp_path, command):
    manifest = read_source(ring).manifest[:3].copy()
    room = np.asarray(
        Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype="u1")).resize((256,) * 2)
    )
    for row in manifest.itertuples():
        pixels = np.where(np.asarray(Image.open(row.mask))[..., None] > 0, Image.open(row.path), room[..., None])
        manifest.loc[row.Index, "path"] = str(save(tmp_path / f"photos/stone/{row.Index}.png", pixels))
    arguments = "motion", tmp_path / "photos", "--scheme", "gaps:1", "--out", tmp_path / "m.csv"
    assert "do not tell their focal length" in command(*arguments)[2]
    assert "Did you mean 'five-point'" in command(*arguments, "--solver", "fivepoint")[2]
    for solver in ("five-point", "eight-point"):
        assert command(*arguments, "--fov", 28, "--solver", solver)[0] == 0
        assert errors(tmp_path / "m.csv", manifest).max() < 3


def test_a_folder_of_frames_needs_no_lens_and_takes_one_from_exif(ring, tmp_path, command):
    manifest, tags = read_source(ring).manifest[:6], Image.Exif()
    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 61
    for name, extra, fov in (("plain", {}, pytest.approx(28, abs=4)), ("tagged", {"exif": tags}, 28.2)):
        paths = [str(save(tmp_path / f"{name}/{frame}.jpg")) for frame in manifest["frame"]]
        for source, path in zip(manifest["path"], paths, strict=True):
            Image.open(source).save(path, quality=95, **extra)
        assert command("motion", tmp_path / name, "--scheme", "gaps:1", "--out", tmp_path / f"{name}.csv")[0] == 0
        assert errors(tmp_path / f"{name}.csv", manifest.assign(path=paths)).max() < 3
        assert round(pd.read_csv(tmp_path / f"{name}.csv")["fov"][0], 1) == fov


def test_two_boxes_of_one_image_are_two_objects(ring, tmp_path, command):
    manifest = read_source(ring).manifest
    first, second = manifest[:2].reset_index(), manifest[6:8][::-1].reset_index()
    paths = [str(tmp_path / f"{frame}.png") for frame in range(2)]
    for path, *both in zip(paths, first["path"], second["path"], strict=True):
        Image.fromarray(np.hstack([Image.open(one) for one in both])).save(path)
    halves = [
        half.assign(path=paths, frame=[0, 1], x0=x, y0=0, x1=x + 256, y1=256, cx=half["cx"] + x)
        for half, x in ((first, 0), (second, 256))
    ]
    pd.concat(halves).drop(columns=["mask", "index"]).to_csv(tmp_path / "both.csv", index=False)
    assert command("motion", tmp_path / "both.csv", "--scheme", "gaps:1", "--out", tmp_path / "m.csv")[0] == 0
    off = errors(tmp_path / "m.csv", read_source(tmp_path / "both.csv").manifest)
    assert len(off) == 2 and off.max() < 3


def test_a_reconstruction_is_upright_and_leaves_a_stranger_out(ring, tmp_path, command):
    manifest = read_source(ring).manifest[:7]
    pd.DataFrame({"path": manifest["path"], "object": "stone"}).to_csv(tmp_path / "frames.csv", index=False)
    code, out, err = command("motion", tmp_path / "frames.csv", "--reconstruct", "--out", tmp_path / "o.csv", "--json")
    assert code == 0 and json.loads(out)["oriented"] == 6 and "1 of stone" in err
    found = read_source(tmp_path / "o.csv")
    off = degrees_between(orientations(found.manifest), orientations(manifest[list(QUATERNION)]))
    assert found.scheme == "neighbours" and not found.problems and off[:6].max() < 3 and np.isnan(off[6])
    assert "did not write it" in command("motion", ring, "--reconstruct", "--out", tmp_path / "frames.csv")[2]


def test_a_reconstruction_corrects_a_focal_length_that_the_images_contradict(ring, tmp_path, command):
    manifest = read_source(ring).manifest[:6]
    manifest[["path", "object"]].assign(fx=2 * manifest["fx"]).to_csv(tmp_path / "frames.csv", index=False)
    assert "is not used" in command("motion", tmp_path / "frames.csv", "--reconstruct", "--out", tmp_path / "o.csv")[2]
    assert pd.read_csv(tmp_path / "o.csv")["fx"].tolist() == pytest.approx(manifest["fx"].tolist(), rel=0.15)


def test_where_a_wall_has_most_of_foxs_matches_no_reliable_pair_is_wrong(real, tmp_path, command):
    manifest = read_source(real / "fox").manifest[35:45]
    manifest[["path", "object"]].to_csv(tmp_path / "frames.csv", index=False)
    assert command("motion", tmp_path / "frames.csv", "--scheme", "gaps:1,2", "--out", tmp_path / "m.csv")[0] == 0
    off = errors(tmp_path / "m.csv", manifest)
    assert np.isfinite(off).mean() > 0.5 and np.nanmax(off) < 3


def test_most_of_the_apples_pairs_are_reliable_and_none_of_those_is_wrong(real, tmp_path, command):
    assert command("motion", real / "apple", "--out", tmp_path / "m.csv")[0] == 0
    off = errors(tmp_path / "m.csv", read_truth(real / "apple"))
    assert len(off) == 53 and np.isfinite(off).mean() >= 0.5 and np.nanmax(off) < 3


def test_blank_and_broken_images_are_unreliable_and_cannot_train(tmp_path, command):
    for number in range(2):
        save(tmp_path / f"set/thing/{number}.png")
    (tmp_path / "set/thing/2.png").write_text("no image")
    code, _, err = command("motion", tmp_path / "set", "--scheme", "gaps:1", "--out", tmp_path / "m.csv")
    table = pd.read_csv(tmp_path / "m.csv")
    assert code == 0 and "2.png" in err
    assert table["reason"].tolist() == ["too few matches", "an image cannot be read"]
    assert not table["reliable"].any() and table["rotation_degrees"].isna().all()
    with pytest.raises(InputError, match="no reliable pair"):
        read_motion(tmp_path / "m.csv", read_source(tmp_path / "set").manifest)
