"""Reading a DICOM Segmentation: binary, fractional or a label map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autogtv.dicom.files import items, reading, text
from autogtv.dicom.frames import Frame, frames_of
from autogtv.dicom.outlines import Outlines, Roi
from autogtv.dicom.pixels import PixelReader
from autogtv.dicom.stack import MAX_SKEW, REGULAR_MM, Stack
from autogtv.errors import InputError
from autogtv.geometry import Array, Grid, Volume
from autogtv.io.images import check_size
from autogtv.preprocessing.resampling import resample_labels


@dataclass(frozen=True, eq=False)
class Segmentation(Outlines):
    @cached_property
    def rois(self) -> list[Roi]:
        with reading(self.path):
            segments = items(self.header, "SegmentSequence")
            listed = [Roi(text(item, "SegmentLabel"), int(item.SegmentNumber)) for item in segments]
            background = self.header.get("PixelPaddingValue", 0)
            return [roi for roi in listed if roi.number != background and self._frames_of([roi])]

    @property
    def referenced_series(self) -> set[str]:
        with reading(self.path):
            series = items(self.header, "ReferencedSeriesSequence")
            return {text(item, "SeriesInstanceUID") for item in series} - {""}

    def frames_of_reference(self, rois: Sequence[Roi]) -> set[str]:
        return {self.frame_of_reference}

    def lies_on(self, rois: Sequence[Roi], stack: Stack) -> bool:
        own = Stack.of(self._frames_of(rois))
        depths = own.corners @ stack.normal
        apart = np.abs(depths - stack.depths[stack.nearest(depths)[0]]).max()
        parallel = np.linalg.norm(np.cross(own.normal, stack.normal)) < MAX_SKEW / 10
        return bool(parallel and apart <= 2 * REGULAR_MM)

    def fill(self, mask: Array, roi: Roi, stack: Stack) -> None:
        frames, read = self._frames_of([roi]), PixelReader()
        own = Stack.of(frames)
        check_size(own.plane(0), len(frames), self.path)
        planes = [self._inside(read(frame), roi) for frame in frames]
        depths = own.corners @ stack.normal
        numbers, offsets = stack.nearest(depths)
        thickness = self._thickness(own)
        if self.lies_on([roi], stack) and thickness < 1.5 * np.diff(stack.depths).max():
            for place, (number, plane) in enumerate(zip(numbers, planes, strict=True)):
                drawn = Volume(plane[None].view(np.uint8), own.plane(place))
                mask[number] |= resample_labels(drawn, stack.plane(number))[0].view(bool)
            return
        parallel = abs(own.normal @ stack.normal) > 1 - MAX_SKEW / 100
        if parallel and any(p.any() and o > 1.5 for p, o in zip(planes, offsets, strict=True)):
            raise InputError(f"{roi.name!r} in {self} lies beyond the slices. Export them all.")
        places = np.rint((own.depths - own.depths.min()) / thickness).astype(int)
        origin = own.corners[own.depths.argmin()]
        grid = Grid.from_steps((places.max() + 1, *own.size), own.steps * [thickness, 1, 1], origin)
        check_size(grid, 1, self.path)
        array = np.zeros(grid.shape, np.uint8)
        for place, plane in zip(places, planes, strict=True):
            array[place] |= plane
        mask |= stack.sample(Volume(array, grid)).view(bool)

    @cached_property
    def _frames(self) -> list[Frame]:
        return list(frames_of(self.path, self.header))

    def _frames_of(self, rois: Sequence[Roi]) -> list[Frame]:
        numbers = {None, *(roi.number for roi in rois)}  # A label map's frames name no segment.
        return [frame for frame in self._frames if frame.get("ReferencedSegmentNumber") in numbers]

    def _inside(self, pixels: Array, roi: Roi) -> Array:
        kind = text(self.header, "SegmentationType")
        if kind == "LABELMAP":
            return np.asarray(pixels == roi.number)
        full = self.header.get("MaximumFractionalValue", 1) if kind == "FRACTIONAL" else 1
        return np.asarray(pixels > full / 2)

    def _thickness(self, own: Stack) -> float:
        """Empty frames are left out, so the stated spacing comes before the one that is seen."""
        frame, gaps = self._frames[0], np.diff(np.unique(own.depths.round(2)))
        with reading(self.path):
            stated = abs(frame.number("SpacingBetweenSlices", frame.number("SliceThickness")))
        closest = float(gaps.min(initial=np.inf))
        whole_steps = stated and np.abs(gaps / stated - np.rint(gaps / stated)).max(initial=0) < 0.1
        thickness = stated if whole_steps else closest
        if not 0 < thickness < np.inf:
            raise InputError(f"{self} does not say how thick its slice is. Export it again.")
        return thickness
