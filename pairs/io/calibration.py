"""Camera calibration files, as OpenCV, ROS, Kalibr and BOP write them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile

import numpy as np
import yaml

from pairs.errors import InputError, some
from pairs.io.tables import read_text
from pairs.lens import Lens

# Keys are compared in lower case, without what stands between their words.
_MATRIX = ("cameramatrix", "k", "mtx", "intrinsicmatrix", "camk", "intrinsics", "m")
_DISTORTION: tuple[str, ...] = (
    "distortioncoefficients",
    "distortioncoeffs",
    "distcoeffs",
    "distcoeff",
    "distcoefs",
    "dist",
    "d",
)
_DISTORTION += ("distortion", "coeffs")
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_PINHOLES = {"plumbbob", "rationalpolynomial", "radtan", "brownconrady", "opencv", "pinhole", "none", ""}
_FISHEYES = {"equidistant", "equi", "fisheye", "opencvfisheye", "kannalabrandt", "kannalabrandt4"}
_MOST_BYTES = 20 * 10**6  # OpenCV's samples save every corner that they found


def read_lens(path: str | Path) -> Lens:
    """The one camera of a YAML, JSON, XML, NPZ or ROS INI file, for the images as the camera gives them."""
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over {_MOST_BYTES // 10**6} MB")
        cameras = dict(_cameras(_parsed(path), "the top"))
        if not cameras:
            raise ValueError("it has no camera_matrix or K, and no fx, fy, cx and cy")
        if len(lenses := set(map(_lens, cameras.values()))) > 1:
            raise ValueError(f"it has several cameras, under {some(cameras)}. Save the one that was used by itself")
        return lenses.pop()
    except (OSError, ValueError, TypeError, SyntaxError, RecursionError, BadZipFile, yaml.YAMLError) as error:
        why = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InputError(f"Cannot use {path} as a camera's calibration: {why}.") from None


def _parsed(path: Path) -> Any:
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            return {name: arrays[name] for name in arrays if _key(name) not in ("rvecs", "tvecs")}
    text = read_text(path).strip()
    if text.startswith("<"):
        return _from_xml(ElementTree.fromstring(text))
    if text.startswith("{"):
        return json.loads(text)
    if "[image]" in text:  # ROS's ost.txt, in which a line of words names the numbers below it
        return {key: rows.split() for key, rows in re.findall(r"(?m)^([a-z ]+?)\s*\n\s*([-\d][-+.\de\s]*)$", text)}
    # OpenCV's first line is no valid YAML, and "rostopic echo" writes many documents. This loader ignores tags.
    text = re.sub(r"(?m)^%YAML.*", "", text)
    return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} if len(element) else (element.text or "").split()


def _key(name: object) -> str:
    return re.sub(r"[^a-z\d]", "", str(name).lower())


def _cameras(node: Any, place: str, depth: int = 3) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each group of entries that describes a camera, and where it is. A group inherits the entries above it."""
    if not isinstance(node, dict):
        return
    entries = {_key(key): value for key, value in node.items()}
    if {"fx", "fy"} <= entries.keys() or any(_numbers(entries.get(key)).size for key in _MATRIX):
        yield place, entries
    elif any({f"{key}1", f"{key}2"} <= entries.keys() for key in ("m", "cameramatrix")):
        raise ValueError("it is a stereo pair's. Save the camera that was used by itself, as camera_matrix")
    elif depth:
        for key, value in node.items():
            yield from ((name, entries | own) for name, own in _cameras(value, str(key), depth - 1))


def _numbers(value: Any) -> np.ndarray:
    """Flat, from a list or from a matrix as OpenCV and ROS write it."""
    value = value.get("data") if isinstance(value, dict) else value
    value = [] if value is None else value.replace(",", " ").split() if isinstance(value, str) else value
    return np.array(value, float).ravel()


def _lens(entries: dict[str, Any]) -> Lens:
    def first(*keys: str) -> np.ndarray:
        return next((found for key in keys if (found := _numbers(entries.get(key))).size), np.empty(0))

    matrix = first(*_MATRIX)
    if not matrix.size:
        matrix = np.concatenate([first("fx"), first("fy"), first("cx", "ppx"), first("cy", "ppy")])
    elif matrix.size == 9:
        matrix = matrix.reshape(3, 3)
        matrix = matrix.T if matrix[2, :2].any() else matrix  # MATLAB and Open3D write columns
        matrix = matrix[[0, 1, 0, 1], [0, 1, 2, 2]] if not matrix[2, :2].any() and matrix[2, 2] == 1 else 0 * matrix
    if matrix.shape != (4,) or not np.isfinite(matrix).all() or matrix[:2].min() <= 0:
        raise ValueError("it has no [fx 0 cx; 0 fy cy; 0 0 1] with positive focal lengths. Is the camera calibrated?")

    models = {
        _key(entries.get(key, "")).removeprefix("distortion") for key in ("distortionmodel", "cameramodel", "model")
    }
    if other := models - _PINHOLES - _FISHEYES:
        raise ValueError(f"its model {some(other)} is not known. Use plumb_bob, rational_polynomial or equidistant")
    is_fisheye = bool(models & _FISHEYES) or _key(entries.get("fisheyemodel")) in ("1", "true")
    distortion = first(*_DISTORTION)
    if not distortion.size:
        keys = ("k1", "k2", "k3", "k4") if is_fisheye else _COEFFICIENTS[: 8 if "k4" in entries else 5]
        distortion = np.array([first(key).sum() for key in keys])
        if unread := [key for key in entries if "dist" in key and key not in (*_DISTORTION, "distortionmodel")]:
            raise ValueError(f"its distortion must be called distortion_coefficients, and not {some(unread)}")
    distortion = distortion[:4] if is_fisheye and not distortion[4:].any() else distortion
    if distortion.size not in ((4,) if is_fisheye else (4, 5, 8, 12, 14)) or not np.isfinite(distortion).all():
        raise ValueError(f"its {distortion.size} distortion coefficients fit none of OpenCV's models")

    size = np.concatenate([first("imagewidth", "width"), first("imageheight", "height")])
    size = size if size.size else first("imagesize", "resolution")
    fx, fy, cx, cy = matrix.tolist()
    known = (int(size[0]), int(size[1])) if size.size == 2 and size.min() >= 1 else None
    return Lens((fx, fy, cx, cy), tuple(distortion.tolist()) if distortion.any() else (), is_fisheye, known)
