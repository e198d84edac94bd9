"""How much rendering and comparing improves poses that are as far off as first estimates. No network takes part.

python -m benchmarks.refinement SCENE MODELS     a BOP scene's folder, and the folder of its meshes
    --off 1.6                                    times 10 degrees, 3 pixels sideways and 8% in distance
    --no-colour                                  remove the meshes' colours
    --every 3                                    take every third instance
"""

import argparse
import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from discnn.gallery.meshes import checked
from discnn.gallery.poses import refine
from discnn.metrics.pose import mspd, mspd_recall, mssd, mssd_recall
from pairs.images import Picture
from pairs.mesh import Mesh
from pairs.render.packing import pack
from pairs.rotations import nearest_rotations


def disturbed(truth: np.ndarray, focal: float, off: float, seed: int) -> np.ndarray:
    rng, pose = np.random.default_rng(seed), truth.copy()
    pose[:3, :3] = Rotation.from_rotvec(rng.normal(0, off * np.radians(10) / 3**0.5, 3)).as_matrix() @ truth[:3, :3]
    pose[:2, 3] += rng.normal(0, off * 3 / 2**0.5, 2) * truth[2, 3] / focal
    pose[:3, 3] *= np.exp(rng.normal(0, off * 0.08))
    return pose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scene", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--off", type=float, default=1)
    parser.add_argument("--no-colour", action="store_true")
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()

    @cache
    def mesh_of(number: int) -> Mesh:
        mesh = pack(checked([options.models / f"obj_{number:06}.ply"], None)[0])
        grey = replace(mesh, colours=0 * mesh.colours + 170, textures=(), has_colour=False)
        return grey if options.no_colour else mesh

    truths, infos, cameras = (
        json.loads((options.scene / f"scene_{kind}.json").read_bytes()) for kind in ("gt", "gt_info", "camera")
    )
    images = {str(int(path.stem)): path for path in sorted(options.scene.glob("rgb/*"))}
    instances = [
        (key, one)
        for key in images
        for one, info in zip(truths[key], infos[key], strict=True)
        if info["visib_fract"] >= 0.1
    ]
    rows = []
    for seed, (key, instance) in list(enumerate(instances))[:: options.every]:
        fx, _, cx, _, fy, cy, *_ = cameras[key]["cam_K"]
        camera, mesh, truth = (fx, fy, cx, cy), mesh_of(instance["obj_id"]), np.eye(4)
        truth[:3, :3], truth[:3, 3] = (
            nearest_rotations(np.reshape(instance["cam_R_m2c"], (1, 3, 3))),
            instance["cam_t_m2c"],
        )
        pixels, start = np.asarray(Image.open(images[key]).convert("RGB")), disturbed(truth, fx, options.off, seed)
        began = time.process_time()
        refined, shape = refine(mesh, start, Picture(pixels, intrinsics=camera)), (mesh.vertices, mesh.symmetries)
        rows.append([time.process_time() - began, refined.agreement, mesh.diameter, pixels.shape[1]])
        for pose in (start, refined.pose):
            rows[-1] += [mssd(pose, truth, *shape), mspd(pose, truth, *shape, camera)]
    seconds, agreements, diameters, widths, *errors = np.transpose(rows)
    for title, (surface, image) in (("before", errors[:2]), ("after", errors[2:])):
        print(f"{title}: MSSD recall {mssd_recall(surface, diameters):.3f}, MSPD {mspd_recall(image, widths):.3f}")
    is_right = errors[2] < 0.2 * diameters
    print(f"{len(rows)} instances, {seconds.mean():.2f} s of CPU each. Within 0.2 diameters: {is_right.mean():.0%},")
    print(f"and {is_right[agreements > np.median(agreements)].mean():.0%} of the half that agrees best.")


if __name__ == "__main__":
    main()
