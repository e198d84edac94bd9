"""How a trained gallery does on synthetic scenes that it did not train on. Each scene is encoded once."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from discnn.data.synthetic_scenes.canvas import Scene
from discnn.data.synthetic_scenes.maker import SceneMaker
from discnn.data.synthetic_scenes.subjects import Subject
from discnn.gallery import sources
from discnn.gallery.answers import SURE_BOX
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.storage import Store
from discnn.metrics.detection import matches
from eval.gallery import scene_sheets
from pairs.cpus import map_on_cores
from pairs.io.progress import progress
from pairs.manifest import BOX

CLOSE_SCENES, WIDE_SCENES = 48, 16
LEAST_VISIBLE = 0.3  # of its box. An instance that shows less may be found or missed.
_FIRST_NUMBER = 1_000_000  # past any that training draws, and the start of a round of four objects and a look-alike
_ROUND, _LABELS_A_SIDE = 5, 96
_MOST_OBJECTS = CLOSE_SCENES - CLOSE_SCENES // _ROUND


def named(store: Store, recognizer: Recognizer, maker: SceneMaker, subjects: Sequence[Subject]) -> pd.DataFrame:
    """A row for each close scene of some of the ``subjects``: its ``object``, and the answer with and without heads."""
    side, chosen = recognizer.encoder(store).framing.size, scene_sheets.spread(subjects, _MOST_OBJECTS)

    def work(place: int) -> dict[str, Any]:
        # A look-alike takes the subject of the next scene, so that no object is shown by look-alikes alone.
        subject = chosen[(place - place // _ROUND) % len(chosen)]
        scene = maker.close(side, subject, _FIRST_NUMBER + place)
        picture = sources.as_picture(Image.fromarray(scene.pixels))
        features = recognizer.features(store, picture)
        answer, untrained = (
            recognizer.answer(store, recognizer.ranking(store, picture, one, orient=False)(1, None), 1)
            for one in (features, features._replace(for_heads=None))
        )
        return {
            "object": subject.name,
            "is_lookalike": any(one.is_main and one.is_lookalike for one in scene.instances),
            "guess": answer.object,
            "known": answer.known,
            "view": answer.candidates[0].view,
            "untrained_guess": untrained.object,
            "untrained_known": untrained.known,
            "picture": scene_sheets.square(scene),
        }

    found = []
    with progress("Testing", CLOSE_SCENES) as bar, closing(map_on_cores(work, range(CLOSE_SCENES))) as results:
        for _, row in results:
            found.append(row)
            bar.advance()
    return pd.DataFrame(found)


def boxed(store: Store, recognizer: Recognizer, maker: SceneMaker) -> dict[str, int]:
    """``counted`` for wide scenes, each of which the detector sees once, at the size at which it was drawn."""
    detector = recognizer.detector(store)

    def work(place: int) -> tuple[Scene, np.ndarray]:
        scene = maker.wide(detector.tile, _FIRST_NUMBER + place)
        found = detector.search(scene.pixels, detector.tile)
        return scene, found.corners[found.scores >= SURE_BOX]

    return counted([result for _, result in map_on_cores(work, range(WIDE_SCENES))])


def counted(results: Sequence[tuple[Scene, np.ndarray]]) -> dict[str, int]:
    """The numbers of ``objects`` in scenes, of those ``found`` by each scene's boxes, and of ``false_finds``."""
    true_rows, found_rows = [], []
    for image, (scene, corners) in enumerate(results):
        shown = np.bincount(scene.labels(_LABELS_A_SIDE).instance.ravel() + 1, minlength=len(scene.instances) + 1)
        for one, share in zip(scene.instances, shown[1:] / _LABELS_A_SIDE**2, strict=True):
            box = np.clip(one.box, 0, np.tile(scene.size, 2))
            true_rows.append([image, *box, share * scene.size.prod() < LEAST_VISIBLE * (box[2:] - box[:2]).prod()])
        found_rows += [[image, *box] for box in corners]
    truth = pd.DataFrame(true_rows, columns=["image", *BOX, "ignored"])
    rows, counts = matches(truth, pd.DataFrame(found_rows, columns=["image", *BOX])), ~truth["ignored"].to_numpy(bool)
    return {
        "objects": int(counts.sum()),
        "found": int(counts[rows[rows >= 0]].sum()),
        "false_finds": int(sum(rows < 0)),
    }
