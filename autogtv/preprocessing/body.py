"""Where the patient is in a scan, and the grid on which a network sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autogtv.geometry import (
    INDEX_TOLERANCE,
    PATIENT_AXES,
    Array,
    Box,
    Floats,
    Grid,
    Volume,
    floats,
    ints,
)
from autogtv.plan import Landmark, Units

TISSUE_ABOVE_HU = -500
# Up to this tilt a scan keeps its own axes, so that thick oblique slices are not blurred.
MAX_KEPT_TILT_DEGREES = 20.0
LATTICE_MM = 3.5
# A scan that is narrower than this was cut out of a larger one, or shows no couch.
MIN_COUCH_WIDTH_MM = 120.0
THIN_PARTS_MM = 20.0


@dataclass(frozen=True, eq=False)
class Body:
    """``tissue`` is the part of the scan's grid that is not air or blank, in axial order.

    ``lattice`` holds, of a CT, the value of every ``strides`` voxels there.
    """

    tissue: Grid
    strides: Array
    lattice: Array | None

    @cached_property
    def box(self) -> Box:
        """Without the couch."""
        return self.box_of(0, self.tissue.shape[0]) or self.tissue.box

    @property
    def grid(self) -> Grid:
        return self.tissue.crop(self.box)

    @cached_property
    def landmarks(self) -> dict[Landmark, float]:
        """In millimetres above the first slice of ``tissue``."""
        if self.lattice is None or self._core is None:
            return {}
        from autogtv.preprocessing.landmarks import find_landmarks

        return find_landmarks(
            self.lattice, self.lattice > TISSUE_ABOVE_HU, self._core, self._spacing
        )

    def box_of(self, first: int, stop: int) -> Box | None:
        """The body between two slices of ``tissue``."""
        slab = Box((first, 0, 0), (stop, *self.tissue.shape[1:])).overlap(self.tissue.box)
        if slab is None or self._core is None:
            return slab
        skipped = slab.start[0] // self.strides[0]
        found = Box.around(self._core[skipped : -(-slab.stop[0] // self.strides[0])])
        if found is None:
            return None
        found = found.moved((skipped, 0, 0))
        box = Box(ints(found.start * self.strides), ints(found.stop * self.strides))
        return box.grown(np.ceil(THIN_PARTS_MM / np.array(self.tissue.spacing))).overlap(slab)

    @property
    def _spacing(self) -> Floats:
        return floats(self.strides * self.tissue.spacing)

    @cached_property
    def _core(self) -> Array | None:
        if self.lattice is None:
            return None
        from autogtv.preprocessing.couch import body_core  # scipy is slow to import.

        return body_core(self.lattice > TISSUE_ABOVE_HU, self._spacing)


def body_channel(units: Sequence[Units]) -> int:
    """The channel that shows the body's outline best."""
    return units.index("HU") if "HU" in units else 0


def find_body(volume: Volume, units: Units) -> Body:
    filled = volume.array > TISSUE_ABOVE_HU if units == "HU" else volume.array != 0
    tissue = volume.crop(Box.around(filled) or volume.grid.box).axial()
    strides = np.rint(LATTICE_MM / np.array(tissue.grid.spacing)).clip(1).astype(int)
    if units != "HU" or tissue.grid.extent[2] < MIN_COUCH_WIDTH_MM:
        return Body(tissue.grid, strides, None)
    lattice = tissue.array[tuple(slice(None, None, stride) for stride in strides)]
    return Body(tissue.grid, strides, lattice.copy())


def working_grid(body: Grid, spacing: Floats, margin_mm: float) -> Grid:
    """Centred on the body, so that neither padding nor the order of a file's axes moves it."""
    axes = body.axes if body.tilt_degrees <= MAX_KEPT_TILT_DEGREES else PATIENT_AXES
    steps = axes * np.array(spacing)
    span = np.ptp(body.corners @ np.linalg.inv(steps).T, axis=0)
    margin = np.ceil(margin_mm / np.array(spacing))
    shape = np.ceil(span - INDEX_TOLERANCE).clip(1) + 2 * margin
    return Grid.from_steps(shape, steps, body.centre - steps @ ((shape - 1) / 2))
