"""Made-up scenes of plain coloured products, and a simple detector of them that stands in for the trained one."""

import cv2
import numpy as np

from discnn.gallery import detection
from discnn.gallery.answers import Detection

COLOURS = {"p0": (230, 20, 20), "p1": (20, 200, 20), "p2": (20, 20, 230), "p3": (230, 210, 20), "other": (200, 20, 200)}


def wall(width=320, height=200, seed=0):
    """A grey texture, which has keypoints and no colour."""
    grey = np.random.default_rng(seed).integers(30, 225, (height // 6 + 1, width // 6 + 1), np.uint8)
    return np.dstack([cv2.resize(grey, (width, height), interpolation=cv2.INTER_CUBIC)] * 3)


def scene(products, width=320, height=200, seed=0):
    """``products`` has names with their boxes."""
    pixels = wall(width, height, seed)
    for name, box in products:
        left, top, right, bottom = np.clip(box, 0, None)
        pixels[top:bottom, left:right] = COLOURS[name]
    return pixels


def find_colours(store, recognizer, picture):
    """Each patch of colour, named by the nearest product's. A tiny one is a doubtful box."""
    pixels, found = picture.pixels, []
    _, labels, stats, _ = cv2.connectedComponentsWithStats((np.ptp(pixels, axis=2) > 95).astype(np.uint8))
    for label, (left, top, width, height, area) in enumerate(stats.tolist()[1:], 1):
        distances = np.linalg.norm(np.median(pixels[labels == label], axis=0) - list(COLOURS.values())[:4], axis=1)
        sure, known = 0.9 if area > 100 else 0.3, bool(distances.min() < 60 and area > 100)
        found.append(
            Detection(
                box=[left, top, left + width, top + height],
                box_confidence=sure,
                object=f"p{distances.argmin()}",
                category=None,
                known=known,
                confidence=round(sure * float(np.exp(-distances.min() / 100)), 3),
                reason=None if known else "no view is like it",
                candidates=[],
            )
        )
    return sorted(found, key=lambda one: -one.box_confidence)


def stand_in(monkeypatch, detect=find_colours):
    monkeypatch.setattr(detection, "check_trained", lambda store: None)
    monkeypatch.setattr(detection, "detect", detect)


def write_video(path, frames, fps=10):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return path
