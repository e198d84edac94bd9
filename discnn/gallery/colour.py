"""How well the colours of corresponding places agree, whatever the light was."""

import cv2
import numpy as np

_HUES = 18
_GREY, _VIVID = 0.15, 0.6  # the saturations from which a hue starts to count, and counts in full
_DARK, _LIT = 25, 75  # the same for brightness
_MOST_CAST = 1.4  # the most that a lamp is taken to change one channel against the others
_LIGHTNESS_WEIGHT = 0.15


def lab(pixels: np.ndarray) -> np.ndarray:
    """uint8 RGB (..., 3) as CIELAB. Lightness is scaled down, since shadows change it more than they change colour."""
    converted = cv2.cvtColor(pixels.reshape(1, -1, 3), cv2.COLOR_RGB2LAB).reshape(pixels.shape)
    return converted * np.array([_LIGHTNESS_WEIGHT, 1, 1], np.float32)


def correlation(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """The weighted correlation of two (places, channels) arrays. It is 0 if either is of one flat colour."""
    weights = weights / weights.sum()
    first, second = ((one - weights @ one) * np.sqrt(weights)[:, None] for one in (first, second))
    return float(np.vdot(first, second) / np.sqrt(np.vdot(first, first) * np.vdot(second, second) + 1e-3))


def hue_distance(view: np.ndarray, photograph: np.ndarray, weights: np.ndarray) -> float:
    """The Hellinger distance, from 0 to 1, between the hue histograms of corresponding uint8 (places, 3) pixels.

    The photograph is first given the view's white balance, from the places that are whitest in both.
    """
    own, other = view + np.float32(4), photograph + np.float32(4)
    whiteness = (own.min(axis=1) / own.max()) ** 4 * (other.min(axis=1) / other.max()) ** 2
    gains = (whiteness @ own) / (whiteness @ other)
    exposure = np.cbrt(gains.prod())
    other *= gains.clip(exposure / _MOST_CAST, exposure * _MOST_CAST)
    overlap = np.sqrt(_histogram(own, weights) * _histogram(other, weights)).sum()
    return float(np.sqrt(max(1 - overlap, 0)))


def _histogram(pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The shares of each hue, and then of light and of dark grey."""
    hue, saturation, value = cv2.cvtColor(pixels.clip(0, 255)[None], cv2.COLOR_RGB2HSV)[0].T
    vivid = np.interp(saturation, (_GREY, _VIVID), (0, 1)) * np.interp(value, (_DARK, _LIT), (0, 1))
    fraction, below = np.modf(hue / 360 * _HUES)
    bins = np.concatenate([below, below + 1]).astype(int) % _HUES
    hues = np.bincount(bins, np.concatenate([1 - fraction, fraction]) * np.tile(vivid * weights, 2), _HUES)
    grey, light = (1 - vivid) * weights, (value / np.quantile(value, 0.95)).clip(0, 1)
    return np.append(hues, [grey @ light, grey @ (1 - light)]) / weights.sum()
