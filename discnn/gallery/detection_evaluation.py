"""The scores that detections earn on labelled scenes, whichever detector made them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from discnn.gallery import detecting, detection, frames, sources
from discnn.gallery.answers import SURE_BOX, Detections, pose_score
from discnn.gallery.cameras import Cameras, GivenIntrinsics
from discnn.gallery.names import Name, Names
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from discnn.metrics import pose
from discnn.metrics.detection import detection_metrics, matches
from discnn.metrics.intervals import Metric, bootstrap_mean
from pairs.errors import some
from pairs.io.progress import warn
from pairs.io.tables import offering_encodings
from pairs.manifest import BOX, addresses
from pairs.mesh import Mesh
from pairs.readers.options import Options
from pairs.readers.scenes import read_scenes
from pairs.scenes import Scenes

KEYS = ("map", "map_50", "box_ap_50", "count_error")
_FOUND = {"object": object, "known": bool, "confidence": float, "box_confidence": float}


class DetectionEvaluation(dict[str, Any]):
    """The keys of ``evaluate --detect --json``. A score with no true box to stand on is None.

    Args:
        scenes: the truth, from ``pairs.readers.scenes.read_scenes``.
        results: for each of its images, the ``size`` and the ``detections``, or None if it could not be read. A
            detection needs ``box``, ``object``, ``known``, ``confidence`` and ``box_confidence``.
        objects: the names that the detector knows, each with its category.
        meshes: those of the objects whose poses are scored. That needs the results' ``intrinsics``, and the detections'
            ``pose`` and ``pose_confidence``.

    Attributes:
        results: those of the readable images. The tables' ``image`` is a place among these.
        truth: the rows of ``Scenes.boxes``, clipped to the image, with ``listed`` and whether the box was ``missed``.
        found: a row for each detection. Those that are shown to people have a ``verdict``, and their ``truth``'s row.
        metrics: each score with its interval.
    """

    def __init__(
        self,
        scenes: Scenes,
        results: Sequence[Detections | None],
        objects: Mapping[str, str | None],
        meshes: Mapping[str, Mesh] | None = None,
    ) -> None:
        self.results = [one for one in results if one is not None]
        self.truth = _truth(scenes.boxes, results, objects)
        self.found = _judged(self.truth, _found(self.results))
        self.truth["missed"] = ~self.truth["ignored"] & ~self.truth.index.isin(self.found["truth"])
        self.metrics = detection_metrics(self.truth, self.found, len(self.results), list(objects))
        self.metrics |= _pose_metrics(self.truth, self.results, meshes or {})
        wanted, verdicts = self.truth[~self.truth["ignored"]], self.found["verdict"].value_counts()
        unread = [where for where, one in zip(addresses(scenes.images), results, strict=True) if one is None]
        super().__init__(
            dict.fromkeys(KEYS) | {key: metric.value for key, metric in self.metrics.items()},
            photographs=len(self.results),
            true_boxes=len(wanted),
            unlisted_boxes=int((~wanted["listed"]).sum()),
            ignored_boxes=len(self.truth) - len(wanted),
            right=int(verdicts.get("right", 0)),
            refused=int(verdicts.get("refused", 0)),
            wrong_names=int(verdicts.get("wrong name", 0)),
            missed=int(wanted["missed"].sum()),
            false_finds=int(verdicts.get("false find", 0)),
            unreadable=list(map(sources.place_of, unread)),
            intervals={key: list(metric.interval) for key, metric in self.metrics.items() if metric.interval},
        )


def evaluate(
    store: Store,
    recognizer: Recognizer,
    source: str | Path | pd.DataFrame,
    intrinsics: GivenIntrinsics,
    format: str | None,
    options: Options,
) -> DetectionEvaluation:
    """Each image is judged by itself, even if it is a video's frame."""
    detection.check_trained(store)
    cameras = Cameras(intrinsics)
    with offering_encodings():
        scenes = read_scenes(source, format, options)
    for problem in scenes.problems:
        warn(problem)
    detector = detecting.Detector(store, recognizer, cameras)
    read = frames.whole(scenes.images, detection.LONGEST_SIDE, cameras)
    found = {(result["path"], result.get("frame")): result for result in map(detector, read)}
    results = [found.get((where["path"], where.get("frame"))) for where in addresses(scenes.images)]
    objects = store.objects()
    meshes = detecting.meshes_of(store, objects) if scenes.boxes["pose"].notna().any() else {}
    scores = DetectionEvaluation(scenes, results, objects, meshes)
    if len(names := scores.truth["object"].dropna().unique()) and not scores.truth["listed"].any():
        warn(f"The gallery has none of the scenes' objects ({some(names)}), so only the boxes are scored.")
    return scores


def _truth(
    boxes: pd.DataFrame, results: Sequence[Detections | None], objects: Mapping[str, str | None]
) -> pd.DataFrame:
    """The readable images' boxes, clipped as detections are, with objects spelled as the gallery spells them."""
    places = {image: one for image, one in enumerate(results) if one is not None}
    truth = boxes[boxes["image"].isin(places)].reset_index(drop=True)
    sizes = np.array([[*places[image]["size"]] * 2 for image in truth["image"]], float).reshape(-1, 4)
    truth[list(BOX)] = truth[list(BOX)].to_numpy().clip(0, sizes)
    if (outside := (truth["x0"] >= truth["x1"]) | (truth["y0"] >= truth["y1"])).any():
        if paths := {places[image]["path"]: None for image in truth["image"][outside & ~truth["ignored"]]}:
            warn(f"True boxes that lie outside their image are left out. Was it resized or turned? See {some(paths)}.")
        truth = truth[~outside].reset_index(drop=True)
    rows = zip(truth["object"], truth["category"], strict=True)
    names = [object and Name(sources.object_name(object), category) for object, category in rows]
    spelled = Names(objects).match(filter(None, names))
    truth["object"] = pd.Series([spelled.get(name) for name in names], dtype=object)
    return truth.assign(image=pd.Index(places).get_indexer(truth["image"]), listed=truth["object"].isin(objects))


def _found(results: Sequence[Detections]) -> pd.DataFrame:
    rows = [
        {**one, **dict(zip(BOX, one["box"], strict=True)), "image": image}
        for image, result in enumerate(results)
        for one in result["detections"]
    ]
    types = {"image": int} | dict.fromkeys(BOX, float) | _FOUND
    return pd.DataFrame(rows, columns=[*types, "pose", "pose_confidence"]).astype(types)


def _judged(truth: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    shown = found[found["known"] | (found["box_confidence"] >= SURE_BOX)]
    shown = shown.sort_values(["known", "confidence"], ascending=False, kind="stable")
    rows = matches(truth, shown)
    own = truth.reindex(rows).set_axis(shown.index)
    rules = {
        "false find": rows < 0,
        "ignored": own["ignored"].eq(True),
        "right": shown["known"] & own["listed"].eq(True) & (shown["object"] == own["object"]),
        "wrong name": shown["known"],
        "refused": own["listed"].eq(True),
    }
    verdicts = np.select([np.asarray(holds, bool) for holds in rules.values()], list(rules), "unknown")
    judged = pd.DataFrame({"verdict": verdicts, "truth": rows}, shown.index).reindex(found.index)
    return found.assign(verdict=judged["verdict"].astype(object), truth=judged["truth"].fillna(-1).astype(int))


def _pose_metrics(truth: pd.DataFrame, results: Sequence[Detections], meshes: Mapping[str, Mesh]) -> dict[str, Metric]:
    """BOP's recalls, over the instances that count and have a true pose, a mesh and a camera."""
    targets = truth[~truth["ignored"] & truth["pose"].notna() & truth["object"].isin(meshes)]
    rows = []
    for (image, name), poses in targets.groupby(["image", "object"])["pose"]:
        result, mesh = results[image], meshes[name]
        if intrinsics := result.get("intrinsics"):
            own = [one for one in result["detections"] if one["object"] == name and one.get("pose") is not None]
            surest = sorted(own, key=pose_score, reverse=True)[: len(poses)]
            pairs = [(np.array(one["pose"]), true, mesh.vertices, mesh.symmetries) for one in surest for true in poses]
            in_space = np.reshape([pose.mssd(*pair) for pair in pairs], (-1, len(poses)))
            in_image = np.reshape([pose.mspd(*pair, intrinsics) for pair in pairs], (-1, len(poses)))
            recalls = pose.mssd_recall([in_space], [mesh.diameter]), pose.mspd_recall([in_image], [result["size"][0]])
            rows += [(image, *recalls)] * len(poses)
    if not rows:
        return {}
    images, mssd, mspd = np.transpose(rows)
    return {"mssd_recall": bootstrap_mean(mssd, images), "mspd_recall": bootstrap_mean(mspd, images)}
