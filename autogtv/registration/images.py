"""Scans as registration sees them: upright, coarse, and without the couch."""

import numpy as np
from scipy.ndimage import maximum_filter

from autogtv.errors import InputError
from autogtv.geometry import PATIENT_AXES, Box, Grid, Volume, floats
from autogtv.plan import AIR_HU
from autogtv.preprocessing.body import TISSUE_ABOVE_HU
from autogtv.preprocessing.couch import body_core, filled_in_plane
from autogtv.preprocessing.resampling import resample

VOXEL_MM = 3.0
DENSEST_HU = 1200.0
BONE_ABOVE_HU = 200.0
AIR_AROUND_VOXELS = 5


def upright_grid(grid: Grid, side_mm: float) -> Grid:
    """Along the patient's axes, and centred on ``grid``."""
    steps = PATIENT_AXES * side_mm
    shape = np.floor(np.ptp(grid.corners @ PATIENT_AXES, axis=0) / side_mm).clip(1)
    return Grid.from_steps(shape, steps, floats(grid.centre - steps @ ((shape - 1) / 2)))


def coarse(volume: Volume, outside: float) -> Volume:
    grid = upright_grid(volume.grid, VOXEL_MM)
    return Volume(resample(volume, grid, outside), grid)


def bare_body(ct: Volume) -> Volume:
    """Cut to the body from side to side and from front to back, with air for all that is not."""
    scan = coarse(ct, AIR_HU)
    core = body_core(scan.array > TISSUE_ABOVE_HU, scan.grid.spacing)
    box = Box.around(core)
    if box is None:
        raise InputError("a CT shows no body, so it cannot be registered. Export it again.")
    inside = maximum_filter(filled_in_plane(core), 3)
    body = Volume(np.where(inside, scan.array.clip(AIR_HU, DENSEST_HU), AIR_HU), scan.grid)
    return body.crop(box.grown(AIR_AROUND_VOXELS).overlap(scan.grid.box) or box)
