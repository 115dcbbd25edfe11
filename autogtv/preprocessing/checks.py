"""Checks on a scan that hold for training and for prediction alike."""

from collections.abc import Sequence

import numpy as np

from autogtv.errors import InputError
from autogtv.geometry import Grid, Volume
from autogtv.plan import Channel
from autogtv.preprocessing.units import describe_units, find_units, value_sample

MIN_OVERLAP = 0.1
_PROBES_PER_AXIS = 16


def check_values(name: str, volume: Volume) -> None:
    kind = volume.array.dtype.kind
    if kind not in "iuf":
        raise InputError(f"{name} holds {volume.array.dtype} voxels. Give plain numbers.")
    if kind == "f" and not np.isfinite([volume.array.min(), volume.array.max()]).all():
        count = np.count_nonzero(~np.isfinite(volume.array))
        raise InputError(f"{name} has {count} NaN or infinite voxel(s). Export it again.")


def is_constant(volume: Volume) -> bool:
    return bool(volume.array.min() == volume.array.max())


def covered_share(grid: Grid, by: Grid) -> float:
    """The share of ``grid`` that lies inside ``by``."""
    lines = [(np.arange(_PROBES_PER_AXIS) + 0.5) / _PROBES_PER_AXIS * n - 0.5 for n in grid.shape]
    probes = by.to_index(grid.to_patient(np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 3)))
    return float(((probes >= -0.5) & (probes <= np.array(by.shape) - 0.5)).all(axis=1).mean())


def check_overlap(names: Sequence[str], grids: Sequence[Grid]) -> None:
    for name, grid in zip(names[1:], grids[1:], strict=True):
        if max(covered_share(grid, grids[0]), covered_share(grids[0], grid)) < MIN_OVERLAP:
            raise InputError(
                f"{name} and {names[0]} hardly overlap: their centres are "
                f"{np.linalg.norm(grid.centre - grids[0].centre):.0f} mm apart. Register them, "
                "or export them again with their headers."
            )


def check_scan(channels: Sequence[Channel], volumes: Sequence[Volume]) -> None:
    """Refuses a scan that a model with these channels would contour wrongly."""
    for channel, volume in zip(channels, volumes, strict=True):
        check_values(channel.name, volume)
        if is_constant(volume):
            if channel.may_be_blank:
                continue
            raise InputError(f"{channel.name} is blank: every voxel is the same. Export it again.")
        units = find_units(value_sample(volume.array), channel.modality)
        if units != channel.units:
            raise InputError(
                f"{channel.name} seems to be in {describe_units(units, channel.modality)}, and "
                f"the model was trained on {describe_units(channel.units, channel.modality)}. "
                "Check the order of the channels, or convert the values."
            )
    check_overlap([channel.name for channel in channels], [volume.grid for volume in volumes])
