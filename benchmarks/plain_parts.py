"""Poses of plain grey parts, which look much the same from several sides, on renders over real photographs.

python -m benchmarks.plain_parts DATA WORK [--renders 40]

DATA holds things and backgrounds, as docs/development.md lists them. Each part is given with a box that is a few pixels
off, so no detector is trained. The gallery in WORK is trained only once.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation
from trimesh.creation import box, cylinder

from benchmarks.detection import ACCEPTED
from discnn.gallery import locating, poses
from discnn.gallery.api import Gallery
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import transaction
from discnn.metrics.pose import mssd
from pairs.images import Picture, decode
from pairs.mesh import Mesh, render

CAMERA, SIZE = (600, 600, 319.5, 239.5), (640, 480)
# Solids in millimetres, each with its place.
PARTS = {
    "bracket": [(box((80, 40, 8)), (40, 0, 4)), (box((8, 40, 42)), (4, 0, 29))],
    "lever": [(box((90, 20, 8)), (0, 0, 0)), (cylinder(18, 30), (-45, 0, 8)), (cylinder(7, 26), (38, 0, -9))],
    "step": [(box((70, 45, 15)), (0, 0, 0)), (box((30, 28, 20)), (20, 8.5, 17.5))],
}


def trained(data: Path, work: Path) -> Path:
    if not ((folder := work / "parts") / "training/metrics.json").exists():
        (files := work / "part files").mkdir(parents=True, exist_ok=True)
        for name, solids in PARTS.items():
            trimesh.util.concatenate([one.apply_translation(at) for one, at in solids]).export(files / f"{name}.stl")
        Gallery(folder).add(files)
        Gallery(folder).train(backgrounds=data / "backgrounds", wide_scenes=0, close_scenes=24)
    return folder


def photograph(mesh: Mesh, background: Path, rng: np.random.Generator) -> tuple[Picture, np.ndarray]:
    """From any side, under one lamp, with a camera's noise. Returns the pose too."""
    pose, doubled = np.eye(4), (2 * SIZE[0], 2 * SIZE[1])
    pose[:3, :3] = Rotation.random(random_state=rng).as_matrix()
    pose[:3, 3] = [*rng.uniform(-90, 90, 2), rng.uniform(400, 600)] - pose[:3, :3] @ mesh.centre
    seen, lamp = render(mesh, pose, (1200, 1200, 639.5, 479.5), doubled, detail=0), rng.normal((0, 0, -1), 0.6)
    lit = np.array([150, 155, 165]) * (0.4 + 0.75 * (seen.normals @ lamp / np.linalg.norm(lamp)).clip(0))[..., None]
    pixels = np.where(seen.mask[..., None], lit, np.asarray(decode(background).resize(doubled)))
    pixels = cv2.resize(pixels, SIZE, interpolation=cv2.INTER_AREA)
    return Picture(rng.normal(pixels, 2).clip(0, 255).astype(np.uint8), intrinsics=CAMERA), pose


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--renders", type=int, default=40, help="of each part")
    parser.add_argument("--seed", type=int, default=0, help="of the renders")
    arguments = parser.parse_args()
    rng, recognizer = np.random.default_rng(arguments.seed), Recognizer()
    backgrounds = sorted((arguments.data / "things").glob("*/*"))
    with transaction(trained(arguments.data, arguments.work)) as store:
        for name in PARTS:
            surface, rows = recognizer.heads(store).surface(store, name), []
            mesh = surface.viewpoints.mesh
            for background in rng.choice(backgrounds, arguments.renders):
                picture, truth = photograph(mesh, background, rng)
                place = poses.box(mesh, truth, CAMERA) + rng.normal(0, 3, 4)
                if found := locating.locate(recognizer.pose_reader(store), picture, {name: surface}, place, 0.8):
                    error = mssd(found[name].pose, truth, mesh.vertices, mesh.symmetries) / mesh.diameter
                    rows.append((error < 0.2, found[name].pose_confidence >= ACCEPTED))
            is_near, is_accepted = np.array(rows).T
            wrong = (is_accepted & ~is_near).sum()
            print(
                f"{name}: {is_near.sum()} of {arguments.renders} near; {is_accepted.sum()} accepted, {wrong} not near"
            )
