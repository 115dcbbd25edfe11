"""Reading an RT Structure Set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from autogtv.dicom.files import items, reading, text
from autogtv.dicom.filling import fill_loops
from autogtv.dicom.outlines import MAKER, Outlines, Roi
from autogtv.dicom.stack import REGULAR_MM, Stack
from autogtv.errors import InputError
from autogtv.geometry import INDEX_TOLERANCE, Array

CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
CONTOUR_DATA = 0x30060050


@dataclass(frozen=True, eq=False)
class StructureSet(Outlines):
    @cached_property
    def rois(self) -> list[Roi]:
        return [r for r in self._drawn if not self._is_our_draft(self._definitions[r.number])]

    @property
    def names(self) -> list[str]:
        return [roi.name for roi in self._drawn]

    @cached_property
    def _drawn(self) -> list[Roi]:
        with reading(self.path):
            return [
                Roi(text(item, "ROIName"), number)
                for number, item in self._definitions.items()
                if any(map(_is_closed, self._contours(number)))
            ]

    @property
    def referenced_series(self) -> set[str]:
        path = ("ReferencedFrameOfReference", "RTReferencedStudy", "RTReferencedSeries")
        with reading(self.path):
            found = items(self.header, *(f"{name}Sequence" for name in path))
            return {text(series, "SeriesInstanceUID") for series in found} - {""}

    def frames_of_reference(self, rois: Sequence[Roi]) -> set[str]:
        own = {text(self._definitions[r.number], "ReferencedFrameOfReferenceUID") for r in rois}
        listed = items(self.header, "ReferencedFrameOfReferenceSequence")
        return own - {""} or {text(item, "FrameOfReferenceUID") for item in listed}

    def lies_on(self, rois: Sequence[Roi], stack: Stack) -> bool:
        depths = np.concatenate(
            [loop @ stack.normal for r in rois for loop in self._loops(r)] or [np.zeros(0)]
        )
        numbers, _ = stack.nearest(depths)
        return bool((np.abs(depths - stack.depths[numbers]) <= 2 * REGULAR_MM).all())

    def fill(self, mask: Array, roi: Roi, stack: Stack) -> None:
        loops = sorted(self._loops(roi), key=lambda loop: loop[0] @ stack.normal)
        planes: dict[tuple[int, float], list[Array]] = defaultdict(list)
        depth, to_pixels = -np.inf, np.linalg.inv(stack.steps).T[:, 1:]
        for loop in loops:
            depths = loop @ stack.normal
            numbers, offsets = stack.nearest(depths)
            self._check_placed(roi, stack, depths, numbers, offsets)
            # Loops cancel each other only within one plane, even if two planes snap to one slice.
            depth = depth if depths[0] - depth < REGULAR_MM else depths[0]
            planes[numbers[0], depth].append((loop - stack.corners[numbers[0]]) @ to_pixels)
        for (number, _), together in planes.items():
            fill_loops(mask[number], together)

    def _check_placed(
        self, roi: Roi, stack: Stack, depths: Array, numbers: Array, offsets: Array
    ) -> None:
        if offsets.max() < 1 - INDEX_TOLERANCE and not np.ptp(numbers):
            return
        place = f"at {depths[0]:.1f} mm"
        if np.ptp(depths) > 2 * REGULAR_MM:
            cause = "is not parallel to the slices. Export the series that it was drawn on"
        elif stack.depths[0] < depths[0] < stack.depths[-1]:
            cause = f"{place} lies halfway between two slices. Export the series it was drawn on"
        else:
            ends = f"{stack.depths[0]:.1f} to {stack.depths[-1]:.1f} mm"
            cause = f"{place} lies beyond the slices ({ends}). Export the whole series"
        raise InputError(f"a contour of {roi.name!r} in {self} {cause}.")

    @cached_property
    def _definitions(self) -> dict[int, Dataset]:
        listed = items(self.header, "StructureSetROISequence")
        definitions = {int(item.ROINumber): item for item in listed}
        if len(definitions) < len(listed):
            raise ValueError("two of its ROIs have the same number")
        return definitions

    def _contours(self, number: int) -> list[Dataset]:
        listed = items(self.header, "ROIContourSequence")
        own = [item for item in listed if item.get("ReferencedROINumber") == number]
        return [contour for item in own for contour in items(item, "ContourSequence")]

    def _loops(self, roi: Roi) -> list[Array]:
        with reading(self.path):
            loops = [
                _points(contour) for contour in self._contours(roi.number) if _is_closed(contour)
            ]
        # A loop that is listed twice would cancel itself.
        return list({loop.tobytes(): loop for loop in loops if len(loop) >= 3}.values())

    def _is_our_draft(self, definition: Dataset) -> bool:
        """Our ROI, saved again by a planning system, and still approved by nobody."""
        made_here = text(definition, "ROIGenerationDescription").startswith(f"{MAKER} ")
        return made_here and not self.is_ours and not self.is_approved


def _is_closed(contour: Dataset) -> bool:
    enough = int(contour.get("NumberOfContourPoints") or 3) >= 3
    return text(contour, "ContourGeometricType") in CLOSED and CONTOUR_DATA in contour and enough


def _points(contour: Dataset) -> Array:
    """From the bytes: pydicom parses slowly, and not at all past 64 KB in explicit VR."""
    value = contour.get_item(CONTOUR_DATA).value or ()
    parts = value.rstrip(b" \0\\").split(b"\\") if isinstance(value, bytes) else value
    points = np.array(parts, float).reshape(-1, 3)
    if not np.isfinite(points).all():
        raise ValueError("a contour has a point that is not a number")
    return points
