"""Which of a patient's structure sets to learn from, and their targets on the grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autogtv.dicom.outlines import Outlines, Roi
from autogtv.dicom.series import Series
from autogtv.errors import InputError
from autogtv.geometry import Box, Boxed, Volume
from autogtv.intake.choosing import Chooser, Wanted
from autogtv.intake.roi_names import TARGET_MEANINGS, Rules, meaning_of
from autogtv.intake.scan import Scan
from autogtv.io.datasets import some

BEND_REACH_MM = 40.0
MIN_KEPT_SHARE = 0.99


@dataclass(frozen=True)
class Drawing:
    """The ROIs that one structure set or SEG gives to each target, and where they were drawn."""

    outlines: Outlines
    targets: Mapping[str, Sequence[Roi]]
    series: Series


def choose_drawings(chooser: Chooser, rules: Rules, first_channel: Wanted) -> list[Drawing]:
    """One set, or several of equal standing that each supply other targets."""
    patient = chooser.patient
    theirs = patient.theirs
    assigned = {o: found for o in theirs if (found := rules.assign(o.rois))}
    if not assigned:
        names = sorted({repr(roi.name) for outlines in theirs for roi in outlines.rois})
        if names:
            raise InputError(f"no ROI with contours matches a target. There are {some(names, 12)}.")
        passed = " One that is rejected, or autogtv's own, is never used." * bool(patient.outlines)
        raise InputError(f"there is no structure set or SEG with contours.{passed}")
    sets = chooser.asked_for(list(assigned)) or _of_best_standing(chooser, list(assigned))
    for target in rules.patterns:
        if rivals := [outlines for outlines in sets if target in assigned[outlines]]:
            chosen = chooser.one(rivals, f"the source of {target}")
            sets = [outlines for outlines in sets if outlines is chosen or outlines not in rivals]
    drawings = []
    for outlines in sets:
        rules.check_listed(outlines.rois)
        rois = [roi for own in assigned[outlines].values() for roi in own]
        series = _drawn_on(chooser, outlines, rois, first_channel)
        drawings.append(Drawing(outlines, assigned[outlines], series))
    return drawings


def _of_best_standing(chooser: Chooser, sets: Sequence[Outlines]) -> list[Outlines]:
    patient = chooser.patient
    best = max(map(patient.standing, sets))
    for outlines in patient.theirs:
        likely = [repr(name) for name in outlines.names if meaning_of(name) in TARGET_MEANINGS]
        if likely and patient.standing(outlines) > best:
            raise InputError(
                f"{outlines} counts before {sets[0]}, which is less approved, but none of its ROIs "
                f"matches a target: {some(likely)}. Name them, or choose the other with --series."
            )
    return [outlines for outlines in sets if patient.standing(outlines) == best]


def target_masks(scan: Scan, drawings: Sequence[Drawing]) -> Iterator[tuple[str, Boxed]]:
    """On the scan's grid. Each ROI is filled on the slices that it was drawn on, then moved."""
    for drawing in drawings:
        stack = drawing.series.stack
        for target, rois in drawing.targets.items():
            filled = np.zeros(stack.shape, bool)
            for roi in rois:
                drawing.outlines.fill(filled, roi, stack)
            mask = stack.label_volume(filled)
            box = Box.around(mask.array)
            if box is None:
                raise InputError(
                    f"{some(repr(roi.name) for roi in rois)} in {drawing.outlines} encloses no "
                    f"voxel of {drawing.series}. Check that it was drawn on this series."
                )
            if drawing.series is scan.grid_series:
                yield target, Boxed(box, mask.array[box.slices].copy())
            else:
                yield target, _moved(scan, drawing.series, mask.crop(box), target)


def _moved(scan: Scan, series: Series, mask: Volume, target: str) -> Boxed:
    motion, grid = scan.alignment(series).motion, scan.grid
    padded = Volume(
        np.pad(mask.array, 1).astype(np.float32), mask.grid.crop(mask.grid.box.grown(1))
    )
    reach = np.ceil(BEND_REACH_MM * bool(motion.bend) / np.array(grid.spacing))
    box = grid.cover(motion.place(padded.grid)).grown(reach)
    whole = motion.resample(padded, grid.crop(box)) >= 0.5
    inside = box.overlap(grid.box)
    if inside is None or whole[inside.within(box).slices].sum() <= MIN_KEPT_SHARE * whole.sum():
        raise InputError(
            f"{target} was drawn on {series}, and part of it lies outside {scan.grid_series}, or "
            "between its voxels. Put that series' channel first."
        )
    return Boxed(inside, whole[inside.within(box).slices])


def _drawn_on(chooser: Chooser, outlines: Outlines, rois: Sequence[Roi], first: Wanted) -> Series:
    """The series that the set names. If that is not there, one whose slices the contours lie on."""
    every, frames = chooser.patient.series, outlines.frames_of_reference(rois)
    named = [series for series in every if series.series_uid in outlines.referenced_series]
    if len(named) == 1 and frames - {"", named[0].frame_of_reference}:
        raise InputError(
            f"{outlines} names {named[0]}, but lies in another frame of reference. Export "
            "both again."
        )
    if len(named) == 1:
        return named[0]
    beside = [s for s in named or every if s.frame_of_reference in frames]
    sound = [series for series in beside if series.is_sound or series.modality == first.modality]
    fitting = [series for series in sound if outlines.lies_on(rois, series.stack)]
    if not fitting:
        raise InputError(f"the series that {outlines} was drawn on is missing. Export it too.")
    preferred = [series for series in fitting if series.modality == first.modality]
    return chooser.one(preferred or fitting, f"the series of {outlines}")
