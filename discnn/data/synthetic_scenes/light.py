"""Light on one thing, and what a camera does to a whole scene."""

import cv2
import numpy as np


def shaded(rng: np.random.Generator, colours: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """uint8 (..., 3) ``colours`` under two random lamps and a room's light. The normals face the camera, at -z."""
    lamps = rng.normal([0, -0.3, -0.8], 0.65, (2, 3)).astype(np.float32)
    lamps /= np.linalg.norm(lamps, axis=1, keepdims=True)
    strengths = rng.uniform([0.2, 0], [1.0, 0.5]).astype(np.float32)
    light = np.float32(rng.uniform(0.12, 0.6)) + (normals @ lamps.T).clip(0) @ strengths
    halfway = lamps[0] - np.array([0, 0, 1], np.float32)
    gloss = (normals @ (halfway / np.linalg.norm(halfway))).clip(0) ** np.float32(rng.uniform(10, 80))
    lit = colours * light[..., None] ** np.float32(0.65) + np.float32(140 * rng.random() ** 3) * gloss[..., None]
    return lit.clip(0, 255).astype(np.uint8)


def unevenly_lit(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """RGBA under a light that varies across it, and sometimes with a sheen."""
    size, gain = pixels.shape[1::-1], np.ones((3, 3, 4), np.float32)
    gain[..., :3] = np.exp(rng.normal(-0.1, 0.12) + rng.normal(0, 0.14, (3, 3, 1)) + rng.normal(0, 0.03, 3))
    pixels = cv2.multiply(pixels, cv2.resize(gain, size), dtype=cv2.CV_8U)
    if rng.random() < 0.35:
        sheen = cv2.resize((110 * rng.random((6, 6)) ** 6).astype(np.uint8), size)
        pixels = cv2.add(pixels, cv2.merge([sheen, sheen, sheen, np.zeros_like(sheen)]))
    return pixels


def hue_turned(rng: np.random.Generator, colours: np.ndarray) -> np.ndarray:
    """uint8 RGB (height, width, 3) in a clearly different hue."""
    return cv2.transform(colours, cv2.Rodrigues(np.radians(rng.uniform(45, 315)) * np.ones(3) / np.sqrt(3))[0])


def photographed(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """With a colour cast, another exposure, blur, noise and JPEG's artefacts."""
    cast = np.exp(rng.normal(0, 0.08) * np.array([1, 0, -1.3]) + rng.normal(0, 0.03, 3) + rng.normal(-0.1, 0.14))
    saturation, veil = rng.uniform(0.65, 1.3), rng.uniform(-18, 18)
    mixing = cast[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    pixels = cv2.transform(pixels, np.column_stack([mixing * (1 - veil / 255), [veil] * 3]))
    if (sigma := rng.uniform(-0.4, 1.0)) > 0.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigma)
    noise = rng.integers(0, 1 + (amount := rng.integers(1, 14)), pixels.shape, np.uint8)
    pixels = cv2.addWeighted(pixels, 1, noise, 1, -amount / 2)
    jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
