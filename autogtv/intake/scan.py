"""A patient's channels in the space of the series that is contoured.

Importing and predicting both come through here, so a model meets what it was trained on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from autogtv.console import log
from autogtv.dicom.patient import check_one_person
from autogtv.dicom.series import Part, Series
from autogtv.dicom.suv import Measures
from autogtv.errors import IncompleteError, InputError
from autogtv.files import text_digest
from autogtv.geometry import Box, Grid, Volume, floats
from autogtv.intake.choosing import Chooser
from autogtv.plan import AIR_HU, Modality
from autogtv.preprocessing.motion import Motion
from autogtv.preprocessing.units import typical_value, value_sample

STILL = Motion(np.eye(4))
BENT_VOXEL_MM = 2.5
SAME_MOTION_MM = 0.1
MAX_PROBES = 2000
MAX_DAYS_APART = 60
STEPS_PER_SUV = 2**13
MAX_SHARE_OUTSIDE = 0.01
MAX_TYPICAL_SUV = 8.0


@dataclass(frozen=True)
class Alignment:
    """``pair`` is the fixed and the moving image that show how well it went."""

    motion: Motion = STILL
    method: str = "one frame of reference"
    doubts: tuple[str, ...] = ()
    pair: tuple[tuple[Modality, Volume], ...] = ()


@dataclass(frozen=True)
class Scan:
    chooser: Chooser
    grid_series: Series
    channels: Sequence[Series]
    measures: Measures
    alignments: dict[str, Alignment] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_one_person([self.grid_series, *self.channels])

    @property
    def grid(self) -> Grid:
        return self.grid_series.stack.grid

    def parts(self, further: Sequence[Series] = ()) -> list[Part]:
        """All that it is made from, the contoured series first."""
        series = [self.grid_series, *self.channels, *further]
        parts: list[Part] = [*series]
        if len({part.frame_of_reference for part in series}) > 1:
            parts += self.chooser.wished(self.chooser.patient.registrations)
            parts += filter(None, map(self.chooser.anatomy_beside, series))
        return list(dict.fromkeys(parts))

    def digest(self, further: Sequence[Series] = ()) -> str:
        """The same for a copy of the export in another place."""
        order = [series.series_uid for series in self.channels]
        return text_digest([part.digest for part in self.parts(further)], order, self.measures)

    def on_grid(self, series: Series) -> Volume:
        if series is self.grid_series:
            return self._grid_volume
        motion = self.alignment(series).motion
        array = motion.resample(self._read(series), self.grid, _outside(series))
        for plane in array if series.modality == "PET" else ():
            # Interpolation fills the last digits with noise, which would double the file.
            np.divide(np.rint(plane * STEPS_PER_SUV), STEPS_PER_SUV, out=plane)
        return Volume(array, self.grid)

    def in_place(self, series: Series) -> Volume:
        """On its own voxels, unless it has to be bent."""
        if series is self.grid_series:
            return self._grid_volume
        motion, volume = self.alignment(series).motion, self._read(series)
        if motion.bend is None:
            return motion.placed(volume)
        ratio = np.maximum(
            min(BENT_VOXEL_MM, *volume.grid.spacing) / np.array(self.grid.spacing), 1
        )
        steps, shape = self.grid.steps * ratio, np.ceil(self.grid.shape / ratio)
        grid = Grid.from_steps(shape, steps, floats(self.grid.centre - steps @ (shape - 1) / 2))
        grid = grid.crop(grid.cover(motion.place(volume.grid)).overlap(grid.box) or grid.box)
        return Volume(motion.resample(volume, grid, _outside(series)), grid)

    def alignment(self, series: Series) -> Alignment:
        frame = series.frame_of_reference
        if frame == self.grid_series.frame_of_reference:
            return Alignment()
        if frame not in self.alignments:
            self.alignments[frame] = self._align(series)
        return self.alignments[frame]

    def doubts(self, labels: Volume) -> Iterator[str]:
        """What a reviewer must know of the registration. ``labels`` are on the ``grid``."""
        for alignment in self.alignments.values():
            for doubt in alignment.doubts:
                yield f"the registration ({alignment.method}) is doubtful: {doubt}"
        for series in self.channels:
            if (days := _days_between(series.date, self.grid_series.date)) > MAX_DAYS_APART:
                yield f"the {series.modality} was taken {days} days apart from the contoured series"
        if box := Box.around(labels.array):
            voxels = np.argwhere(labels.array[box.slices]) + box.start
            points = labels.grid.to_patient(voxels[:: 1 + len(voxels) // MAX_PROBES])
            for series in self.channels:
                grid = series.stack.grid
                places = grid.to_index(self.alignment(series).motion.apply(points)) + 0.5
                outside = ((places < 0) | (places > grid.shape)).any(axis=1).mean()
                if outside > MAX_SHARE_OUTSIDE:
                    yield f"{outside:.0%} of the contour lies outside the {series.modality}"

    @cached_property
    def _grid_volume(self) -> Volume:
        return self._checked(self.grid_series)

    def _read(self, series: Series) -> Volume:
        return self._grid_volume if series is self.grid_series else self._checked(series)

    def _checked(self, series: Series) -> Volume:
        volume = series.read(self.measures)
        if series.modality == "PET":
            typical = typical_value(value_sample(volume.array), "SUV")
            if not 0 < typical <= MAX_TYPICAL_SUV:
                raise InputError(
                    f"tissue in {series} comes out at SUV {typical:.3g}, which cannot be right. "
                    "Check the weight, dose and injection time; --patients can set the first two."
                )
        return volume

    def _align(self, series: Series) -> Alignment:
        # Imported here because most exports need none of it.
        from autogtv.registration.aligning import find_motion, judge_motion

        stated = self._stated_motion(series)
        fixed, moving = (self.chooser.anatomy_beside(s) for s in (self.grid_series, series))
        if stated is None and not (fixed and moving):
            raise IncompleteError(
                f"{series} and {self.grid_series} have different frames of reference, and nothing "
                "links them. Export the PET's own CT too, or the registration (REG)."
            )
        shown = fixed or self.grid_series, moving or series
        check_one_person([self.grid_series, *shown, series])
        pair = tuple((part.modality, self._read(part)) for part in shown)
        if stated is None:
            log.info(f"  registering the {shown[1].modality} to the {shown[0].modality}")
        motion = stated or find_motion(pair)
        method = "REG object" if stated else "rigid and deformable" if motion.bend else "rigid"
        return Alignment(motion, method, judge_motion(motion, pair, stated=bool(stated)), pair)

    def _stated_motion(self, series: Series) -> Motion | None:
        frames = self.grid_series.frame_of_reference, series.frame_of_reference
        found = {
            r: motion for r in self.chooser.patient.registrations if (motion := r.motion(*frames))
        }
        if not found:
            return None
        probes = self.grid.centre + (self.grid.corners - self.grid.centre) / 4
        places = np.array([motion.apply(probes) for motion in found.values()])
        agree = np.ptp(places, axis=0).max() <= SAME_MOTION_MM
        return found[self.chooser.one(list(found)[: 1 if agree else None], "the registration")]


def _outside(series: Series) -> float:
    return AIR_HU if series.modality == "CT" else 0.0


def _days_between(first: str, second: str) -> int:
    try:
        return abs((date.fromisoformat(first) - date.fromisoformat(second)).days)
    except ValueError:  # Anonymisers blank dates.
        return 0
