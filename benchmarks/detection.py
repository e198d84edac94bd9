"""How well a trained gallery detects, beside rivals that need no training.

python -m benchmarks.detection DATA WORK shelves             boxes and names, and the names of the untrained gallery
python -m benchmarks.detection DATA WORK lmo                 boxes and poses, from LM-O's meshes alone
python -m benchmarks.detection DATA WORK lmo --no-colour     the same from the meshes without their colours
python -m benchmarks.detection DATA WORK lmo --proposals 8   and SAM 2.1's proposals, named by the untrained gallery

DATA holds shelves, lmo and backgrounds, as docs/development.md lists them. A gallery in WORK is trained only once.
"""

import argparse
import resource
import shutil
import time
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np
import trimesh

from benchmarks.gallery import remembered_outputs
from discnn.gallery import detecting
from discnn.gallery.answers import Detection, Detections, pose_score
from discnn.gallery.api import Gallery
from discnn.gallery.detection_evaluation import DetectionEvaluation
from discnn.gallery.storage import transaction
from discnn.metrics.pose import mssd
from pairs.images import Picture, decode
from pairs.readers.scenes import read_scenes
from pairs.rotations import degrees_between
from pairs.scenes import Scenes

ACCEPTED = 0.7  # the pose_confidence from which a pose is taken
LEAST_PROPOSAL = 0.0009  # of the image's area, as in CNOS (Nguyen et al., 2023)


def colourless(models: Path) -> Path:
    (folder := ARGS.work / "colourless").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(models / "models_info.json", folder / "models_info.json")
    for file in models.glob("*.ply"):
        mesh = trimesh.load(file, process=False)
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(folder / file.name)
    return folder


def galleries() -> tuple[Gallery, Gallery]:
    """The untrained gallery, and its trained copy."""
    name = ARGS.name + "-colourless" * ARGS.no_colour
    plain, folder = Gallery(ARGS.work / name), ARGS.work / f"{name}-{ARGS.seed}{'-plain' * ARGS.no_backgrounds}"
    if not len(plain):
        source = ARGS.data / {"shelves": "shelves/catalogue", "lmo": "lmo/models"}[ARGS.name]
        plain.add(colourless(source) if ARGS.no_colour else source)
    if not (folder / "training/metrics.json").exists():
        shutil.copytree(plain.folder, folder, dirs_exist_ok=True)
        summary = Gallery(folder).train(
            seed=ARGS.seed, backgrounds=None if ARGS.no_backgrounds else ARGS.data / "backgrounds"
        )
        print(
            f"trained in {summary['seconds']:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
        )
    return plain, Gallery(folder)


def show(title: str, scores: DetectionEvaluation) -> None:
    for key, metric in scores.metrics.items():
        print(f"{title}: {key} {metric.value:.3f}  {np.round(metric.interval or [], 3)}")
    print(
        f"{title}:",
        {key: scores[key] for key in ("true_boxes", "right", "refused", "wrong_names", "missed", "false_finds")},
        flush=True,
    )


def show_poses(gallery: Gallery, scores: DetectionEvaluation) -> None:
    """Each target is given its object's surest pose, since LM-O shows no object twice."""
    with transaction(gallery.folder) as store:
        meshes = detecting.meshes_of(store, store.objects())
    turned, near, accepted = 0, 0, 0
    targets = scores.truth[~scores.truth["ignored"]]
    for image, result in enumerate(scores.results):
        truth = scores.truth[scores.truth["image"] == image].set_index("object")
        for name, mesh in meshes.items():
            own = [one for one in result.detections if one.object == name and one.pose]
            if not own or (name in truth.index and truth["ignored"][name]):
                continue
            best, true = max(own, key=pose_score), truth["pose"].get(name)
            pose, is_accepted = np.array(best.pose), best.pose_confidence >= ACCEPTED
            accepted += is_accepted
            if true is not None:
                turned += degrees_between((true @ mesh.symmetries)[:, :3, :3], pose[:3, :3]).min() < 20
                near += is_accepted and mssd(pose, true, mesh.vertices, mesh.symmetries) < 0.2 * mesh.diameter
    print(f"within 20 degrees: {turned / len(targets):.3f} of {len(targets)} targets")
    print(
        f"accepted: {accepted / len(targets):.3f} of the targets, and {near / max(accepted, 1):.3f} of these are near"
    )


def named(gallery: Gallery, path: str, boxes: list[list[float]], scores: list[float]) -> Detections:
    """Boxes from elsewhere, as the gallery names their crops."""
    image = decode(path)
    cuts = [(round(a), round(b), max(round(c), round(a) + 1), max(round(d), round(b) + 1)) for a, b, c, d in boxes]
    answers = gallery.identify([Picture(np.asarray(image.crop(cut)), box=cut) for cut in cuts]) if cuts else []
    found = [
        Detection(one, box=box, box_confidence=score, confidence=score * one.confidence)
        for one, box, score in zip(answers, boxes, scores, strict=True)
    ]
    return Detections(path=path, size=list(image.size), detections=found)


def proposals(gallery: Gallery, paths: list[str]) -> list[Detections]:
    import transformers

    segment, found = transformers.pipeline("mask-generation", "facebook/sam2.1-hiera-tiny", device="cpu"), []
    for path in paths:
        start = time.process_time()
        masks = segment(decode(path), points_per_batch=64, points_per_crop=ARGS.points)["masks"]
        masks = [np.asarray(one, np.uint8) for one in masks if np.mean(np.asarray(one)) >= LEAST_PROPOSAL]
        boxes, middle = [[x, y, x + w, y + h] for x, y, w, h in map(cv2.boundingRect, masks)], time.process_time()
        found.append(named(gallery, path, boxes, [1.0] * len(boxes)))
        print(f"{len(boxes)} proposals in {middle - start:.0f} s of CPU, named in {time.process_time() - middle:.0f} s")
    return found


def against_proposals(plain: Gallery, trained: Gallery, scenes: Scenes) -> None:
    rows, start = np.linspace(0, len(scenes.images) - 1, ARGS.proposals).astype(int), time.process_time()
    ours = trained.detect(paths := scenes.images["path"].iloc[rows].tolist())
    print(f"detect: {(time.process_time() - start) / len(paths):.1f} s of CPU a frame")
    for title, found in (("trained", ours), ("SAM and the untrained gallery", proposals(plain, paths))):
        results = list(map(dict(zip(rows, found, strict=True)).get, range(len(scenes.images))))
        show(title, DetectionEvaluation(scenes, results, plain.objects()))


def score(plain: Path, trained: Path, source: Path) -> None:
    start, gallery = time.process_time(), Gallery(trained)
    scores = gallery.evaluate(source, detect=True)
    print(f"{(time.process_time() - start) / len(scores.results):.1f} s of CPU a photograph")
    show("trained", scores)
    if ARGS.name == "lmo":
        show_poses(gallery, scores)
        return
    untrained, results = Gallery(plain), []
    for one in scores.results:
        boxes, sureness = ([own[key] for own in one.detections] for key in ("box", "box_confidence"))
        results.append(named(untrained, one.path, boxes, sureness))
    show("the same boxes, named untrained", DetectionEvaluation(read_scenes(source), results, untrained.objects()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("name", choices=["shelves", "lmo"])
    parser.add_argument("--split", default="report", choices=["tune", "report"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-backgrounds", action="store_true")
    parser.add_argument("--no-colour", action="store_true")
    parser.add_argument("--proposals", type=int, metavar="FRAMES", help="compare with SAM 2.1 on so many frames")
    parser.add_argument("--points", type=int, default=32, help="SAM's prompts along each side")
    ARGS = parser.parse_args()
    both, labelled = galleries(), ARGS.data / ARGS.name / (ARGS.split + ".csv" * (ARGS.name == "shelves"))
    if ARGS.proposals:
        against_proposals(*both, read_scenes(labelled))
    else:
        with remembered_outputs(ARGS.work / "cache") if ARGS.name == "shelves" else nullcontext():
            score(*(one.folder for one in both), labelled)
