"""Who looks at which tile first, so that no minority of an ensemble can hide a lesion."""

from collections.abc import Sequence

import numpy as np

from autogtv.geometry import Array, Box, ints


def assign_scouts(
    boxes: Sequence[Box], parities: Sequence[int], empty: Sequence[bool], voters: int
) -> list[list[int]]:
    """For each voter, the numbers of its tiles. Over half of the voters see each voxel.

    Tiles that overlap differ in parity and so mostly in their first scout, which is enough inside
    a 3D scan. Further scouts go where few tiles overlap. What an empty tile covers needs none.
    """
    # The tiles' edges cut the scan into cells, whose voxels are all seen by the same scouts.
    edges = [np.unique([(box.start[axis], box.stop[axis]) for box in boxes]) for axis in range(3)]
    seen = np.zeros((*(len(own) - 1 for own in edges), voters), bool)
    cells = [seen[_in_cells(box, edges).slices] for box in boxes]
    assigned: list[list[int]] = [[] for _ in range(voters)]

    def send(voter: int, tile: int) -> None:
        cells[tile][..., voter] = True
        assigned[voter].append(tile)

    for tile, parity in enumerate(parities):
        if empty[tile]:
            cells[tile][...] = True
        else:
            send(parity % voters, tile)
    for tile, own in enumerate(cells):
        while len(lacking := own[own.sum(axis=-1) <= voters // 2]):
            send(int(lacking.sum(axis=0).argmin()), tile)
    return assigned


def _in_cells(box: Box, edges: Sequence[Array]) -> Box:
    start, stop = (ints(map(np.searchsorted, edges, corner)) for corner in (box.start, box.stop))
    return Box(start, stop)
