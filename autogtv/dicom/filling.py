"""From the loops of one plane to the pixels whose centres they enclose."""

from collections.abc import Sequence

import numpy as np

from autogtv.geometry import Array

# So that a vertex that is meant to lie on a pixel's centre is not moved by rounding.
DECIMALS = 6


def fill_loops(plane: Array, loops: Sequence[Array]) -> None:
    """Sets the pixels of ``plane`` that are inside by the even-odd rule.

    That reads keyholes, nested loops and CLOSEDPLANAR_XOR alike. Points are (row, column).
    """
    starts = np.concatenate(loops).round(DECIMALS)
    ends = np.concatenate([np.roll(loop, -1, axis=0) for loop in loops]).round(DECIMALS)
    # From top to bottom, so that the two sides of a keyhole's channel cross a row at one place.
    rising = (starts[:, 0] > ends[:, 0])[:, None]
    tops, bottoms = np.where(rising, ends, starts), np.where(rising, starts, ends)
    first, stop = (np.ceil(end[:, 0]).clip(0, len(plane)).astype(int) for end in (tops, bottoms))
    counts = stop - first
    edges = np.repeat(np.arange(len(counts)), counts)
    if not edges.size:
        return
    rows = np.arange(len(edges)) - np.repeat(np.cumsum(counts) - stop, counts)
    top, span = tops[edges], bottoms[edges] - tops[edges]
    crossings = top[:, 1] + (rows - top[:, 0]) * span[:, 1] / span[:, 0]
    columns = np.ceil(crossings.round(DECIMALS)).clip(0, plane.shape[1]).astype(int)
    window = plane[rows.min() : rows.max() + 1, columns.min() : columns.max()]
    toggles = np.zeros((len(window), window.shape[1] + 1), bool)
    np.bitwise_xor.at(toggles, (rows - rows.min(), columns - columns.min()), True)
    window |= np.bitwise_xor.accumulate(toggles, axis=1)[:, :-1]
