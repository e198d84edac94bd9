"""Light on one thing, and what a camera does to a whole synthetic image."""

from typing import NamedTuple

import cv2
import numpy as np


class Light(NamedTuple):
    """How far light and camera vary. A stored run resumes to the same pixels only while its values stay.

    Attributes:
        level, across, tint: the spread of the log gain: of a whole thing, from place to place on it, and by channel.
        sheen: the chance of one.
        warmth, exposure: the spread of the log colour cast, and the mean and spread of the log exposure.
        saturation, veil, blur: the ranges of a factor, of added grey levels, and of a Gaussian's width in pixels.
        noise: in grey levels, and not reached.
    """

    level: float
    across: float
    tint: float
    sheen: float
    warmth: float
    exposure: tuple[float, float]
    saturation: tuple[float, float]
    veil: tuple[float, float]
    blur: tuple[float, float]
    noise: int

    def unevenly(self, rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
        """RGBA under a light that varies across it, and sometimes with a sheen."""
        size, gain = pixels.shape[1::-1], np.ones((3, 3, 4), np.float32)
        stops = rng.normal(-0.1, self.level) + rng.normal(0, self.across, (3, 3, 1))
        gain[..., :3] = np.exp(stops + rng.normal(0, self.tint, 3) if self.tint else stops)
        pixels = cv2.multiply(pixels, cv2.resize(gain, size), dtype=cv2.CV_8U)
        if rng.random() < self.sheen:
            sheen = cv2.resize((110 * rng.random((6, 6)) ** 6).astype(np.uint8), size)
            pixels = cv2.add(pixels, cv2.merge([sheen, sheen, sheen, np.zeros_like(sheen)]))
        return pixels

    def photographed(self, rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
        """RGB with a colour cast, another exposure, blur and noise."""
        warmth = rng.normal(0, self.warmth) * np.array([1, 0, -1.3])
        cast = np.exp(warmth + rng.normal(0, 0.03, 3) + rng.normal(*self.exposure))
        saturation, veil = rng.uniform(*self.saturation), rng.uniform(*self.veil)
        mixing = cast[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
        pixels = cv2.transform(pixels, np.column_stack([mixing * (1 - veil / 255), [veil] * 3]))
        if (sigma := rng.uniform(*self.blur)) > 0.3:
            pixels = cv2.GaussianBlur(pixels, (0, 0), sigma)
        noise = rng.integers(0, 1 + (amount := rng.integers(1, self.noise)), pixels.shape, np.uint8)
        return cv2.addWeighted(pixels, 1, noise, 1, -amount / 2)


OF_VIEWS = Light(0.15, 0.17, 0, 0.4, 0.09, (-0.05, 0.15), (0.65, 1.25), (-15, 25), (-0.5, 1.3), 12)
OF_SCENES = Light(0.12, 0.14, 0.03, 0.35, 0.08, (-0.1, 0.14), (0.65, 1.3), (-18, 18), (-0.4, 1.0), 14)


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


def hue_turned(rng: np.random.Generator, colours: np.ndarray, least: float = 45) -> np.ndarray:
    """uint8 RGB (height, width, 3) in a hue that differs by at ``least`` so many degrees."""
    turn = np.radians(rng.uniform(least, 360 - least)) * np.ones(3) / np.sqrt(3)
    return cv2.transform(colours, cv2.Rodrigues(turn)[0])


def compressed(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """RGB with JPEG's artefacts."""
    jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
