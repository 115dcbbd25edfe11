"""Where to start: the centres of a whole-body scan and a neck scan lie far apart."""

import numpy as np
from scipy import fft, ndimage

from autogtv.geometry import Array, Volume
from autogtv.preprocessing.body import TISSUE_ABOVE_HU
from autogtv.registration.images import BONE_ABOVE_HU

STRIDE = 3
MIN_SHARED_BODY = 0.35
APART_VOXELS = 4
RIVAL_SHARE = 0.8
MOST_STARTS = 3


def likely_shifts(fixed: Volume, moving: Volume) -> list[Array]:
    """From fixed to moving, best first. Both are from ``bare_body``.

    Every shift is scored at once, by the overlap of body and of bone where both were scanned.
    """
    first, second = _features(fixed.array), _features(moving.array)
    size = [
        fft.next_fast_len(a + b - 1, True)
        for a, b in zip(first[0].shape, second[0].shape, strict=True)
    ]

    def correlate(a: Array, b: Array) -> Array:
        return np.asarray(fft.irfftn(fft.rfftn(a, size).conj() * fft.rfftn(b, size), size))

    def shared(a: Array, b: Array) -> tuple[Array, Array]:
        """Beside a scan is air, but above and below it is unknown."""
        totals = [m.sum(axis=(1, 2), keepdims=True) for m in (a * a, b * b)]
        ones = [np.ones_like(total) for total in totals]
        return correlate(totals[0], ones[1])[:, :1, :1], correlate(ones[0], totals[1])[:, :1, :1]

    score = np.ones(size, np.float32)
    for a, b in zip(first, second, strict=True):
        score *= 2 * correlate(a, b).clip(0) / (np.add(*shared(a, b)) + 1)
    parts = zip(shared(first[0], second[0]), (first[0], second[0]), strict=True)
    score *= np.maximum(*(part / (body * body).sum() for part, body in parts)) >= MIN_SHARED_BODY
    peaks = score == ndimage.maximum_filter(score, 2 * APART_VOXELS + 1, mode="wrap")
    places = np.argwhere(peaks & (score >= RIVAL_SHARE * score.max()))
    places = places[np.argsort(-score[tuple(places.T)], kind="stable")[:MOST_STARTS]]
    offsets = np.where(places >= second[0].shape, places - size, places) * STRIDE
    return list(moving.grid.to_patient(offsets) - fixed.grid.origin)


def _features(hu: Array) -> list[Array]:
    masks = (hu > TISSUE_ABOVE_HU, hu > BONE_ABOVE_HU)
    blurred = (ndimage.gaussian_filter(mask.astype(np.float32), STRIDE / 2) for mask in masks)
    return [values[::STRIDE, ::STRIDE, ::STRIDE] for values in blurred]
