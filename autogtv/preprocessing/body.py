"""Where the patient is in a scan, and the grid on which a network sees them."""

from collections.abc import Sequence

import numpy as np

from autogtv.geometry import INDEX_TOLERANCE, PATIENT_AXES, Box, Floats, Grid, Volume
from autogtv.plan import Units

TISSUE_ABOVE_HU = -500
# Up to this tilt a scan keeps its own axes, so that thick oblique slices are not blurred.
MAX_KEPT_TILT_DEGREES = 20.0


def body_channel(units: Sequence[Units]) -> int:
    """The channel that shows the body's outline best."""
    return units.index("HU") if "HU" in units else 0


def body_grid(volume: Volume, units: Units) -> Grid:
    """The part of the scan's grid that is not air or blank, in axial order."""
    filled = volume.array > TISSUE_ABOVE_HU if units == "HU" else volume.array != 0
    return volume.grid.crop(Box.around(filled) or volume.grid.box).axial()


def working_grid(body: Grid, spacing: Floats, margin_mm: float) -> Grid:
    """Centred on the body, so that neither padding nor the order of a file's axes moves it."""
    axes = body.axes if body.tilt_degrees <= MAX_KEPT_TILT_DEGREES else PATIENT_AXES
    steps = axes * np.array(spacing)
    span = np.ptp(body.corners @ np.linalg.inv(steps).T, axis=0)
    margin = np.ceil(margin_mm / np.array(spacing))
    shape = np.ceil(span - INDEX_TOLERANCE).clip(1) + 2 * margin
    return Grid.from_steps(shape, steps, body.centre - steps @ ((shape - 1) / 2))
