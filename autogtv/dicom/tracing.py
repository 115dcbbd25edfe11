"""From the pixels of one plane to loops around them."""

from collections.abc import Iterator

import numpy as np
from contourpy import FillType, contour_generator

from autogtv.geometry import Array

MAX_POINTS = 1000


def trace_loops(mask: Array) -> Iterator[Array]:
    """Marching squares at 0.5. Points are (row, column), and the first is not repeated.

    A hole hangs on its outer loop by a channel of no width.
    """
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not rows.size:
        return
    corner = np.array([rows[0], columns[0]])
    part = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    squares = contour_generator(z=np.pad(part, 1).astype(float), fill_type=FillType.OuterOffset)
    loops = []
    for points, offsets in zip(*squares.filled(0.5, 1.5), strict=True):
        rings = [_corners(ring[:-1, ::-1]) for ring in np.split(points, offsets[1:-1])]
        if sum(len(ring) + 2 for ring in rings) > MAX_POINTS:
            yield from (loop + corner for loop in _trace_halves(part))
            return
        loops.append(_keyholed(rings) + corner - 1)
    yield from loops


def _trace_halves(mask: Array) -> Iterator[Array]:
    """Loops of the two halves meet between pixels, so together they enclose the same centres."""
    axis = int(np.argmax(mask.shape))
    first, second = np.split(mask, [mask.shape[axis] // 2], axis)
    yield from trace_loops(first)
    yield from (loop + np.eye(2)[axis] * first.shape[axis] for loop in trace_loops(second))


def _corners(ring: Array) -> Array:
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return np.asarray(ring[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]])


def _keyholed(rings: list[Array]) -> Array:
    """The nearest hole is joined first, so that a channel is short and crosses no other hole."""
    loop, *holes = rings
    while holes:
        distances = [np.linalg.norm(loop[:, None] - hole, axis=2) for hole in holes]
        nearest = int(np.argmin([between.min() for between in distances]))
        outer, inner = np.unravel_index(distances[nearest].argmin(), distances[nearest].shape)
        hole = np.roll(holes.pop(nearest), -inner, axis=0)
        loop = np.concatenate([loop[: outer + 1], hole, hole[:1], loop[outer:]])
    return loop
