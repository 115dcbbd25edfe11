"""The part of a scan that a network is shown, and widening it when a contour reaches its edge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from autogtv.geometry import Array, Box, Grid, Volume, ints
from autogtv.plan import Landmark, Plan
from autogtv.preprocessing.body import Body, body_channel, find_body

# A region that would save less than this is not worth cutting to.
MIN_SAVED_MM = 100.0
EDGE_MM = 10.0
WIDENING_MM = 150.0


@dataclass(frozen=True)
class Scope:
    """``box`` is in the voxels of the body's ``tissue`` grid."""

    body: Body
    box: Box

    @classmethod
    def of(cls, plan: Plan, volumes: Sequence[Volume]) -> "Scope":
        outline = body_channel([channel.units for channel in plan.channels])
        body = find_body(volumes[outline], plan.channels[outline].units)
        return cls(body, _region_box(body, plan.region) or body.box)

    @property
    def grid(self) -> Grid:
        return self.body.tissue.crop(self.box)

    @property
    def unsearched_mm(self) -> float:
        """How much of the body's length is left out."""
        return max(0, self.body.box.shape[0] - self.box.shape[0]) * self.body.tissue.spacing[0]

    def whole(self) -> "Scope":
        return replace(self, box=self.box.union(self.body.box))

    def around(self, found: Sequence[Grid], margin_mm: Array) -> "Scope":
        """Unchanged, if nothing is ``found``."""
        tissue = self.body.tissue
        boxes = [tissue.cover(grid).grown(np.ceil(margin_mm / tissue.spacing)) for grid in found]
        box = reduce(Box.union, boxes).overlap(self.body.box) if boxes else None
        return replace(self, box=box or self.box)

    def widened_for(self, found: Sequence[Grid]) -> "Scope":
        """Further out on each side that one of ``found`` comes near."""
        tissue, box = self.body.tissue, self.box
        near, step = (np.ceil(mm / np.array(tissue.spacing)) for mm in (EDGE_MM, WIDENING_MM))
        for reach in (tissue.cover(grid).grown(near) for grid in found):
            start = np.where(np.less(reach.start, self.box.start), self.box.start - step, box.start)
            stop = np.where(np.greater(reach.stop, self.box.stop), self.box.stop + step, box.stop)
            box = Box(ints(start), ints(stop))
        box = box.overlap(tissue.box) or box
        if box.shape[0] == self.box.shape[0]:
            return replace(self, box=box)
        # The new slices may hold a wider part of the body.
        return replace(self, box=box.union(self.body.box_of(box.start[0], box.stop[0]) or box))


def _region_box(body: Body, region: Mapping[Landmark, tuple[float, float]]) -> Box | None:
    """Where two landmarks are seen, the region holds what either asks for."""
    side, whole = body.tissue.spacing[0], body.box
    shortest = min((high - low for low, high in region.values()), default=np.inf)
    if whole.shape[0] * side < shortest + MIN_SAVED_MM:
        return None
    ends = [body.landmarks[n] + end for n in region if n in body.landmarks for end in region[n]]
    box = body.box_of(int(min(ends) // side), int(max(ends) // side) + 1) if ends else None
    return box if box and (whole.shape[0] - box.shape[0]) * side >= MIN_SAVED_MM else None
