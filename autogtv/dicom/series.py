"""Image series, assembled from their frames."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom import Dataset

from autogtv.dicom.files import reading, text
from autogtv.dicom.frames import Frame
from autogtv.dicom.gaps import find_hole
from autogtv.dicom.pixels import PixelReader, rescaled_slices
from autogtv.dicom.stack import Stack, corner_of, plane_steps
from autogtv.dicom.suv import Measures, is_attenuation_corrected, suv_factors
from autogtv.errors import IncompleteError, InputError
from autogtv.files import file_digest, text_digest
from autogtv.geometry import Array, Volume
from autogtv.plan import AIR_HU, Modality

MODALITIES: dict[str, Modality] = {"CT": "CT", "PT": "PET", "MR": "MR"}
SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
NOT_SLICES = {"LOCALIZER", "PROJECTION IMAGE", "SCREEN SAVE", "SCOUT", "TOPOGRAM", "MIP"}
_GROUPED_BY = ("SeriesInstanceUID", "FrameOfReferenceUID", "Rows", "Columns")
SAME_STEP_MM = 2e-3
SAME_DEPTH_MM = 0.01


@dataclass(frozen=True, eq=False)
class Part:
    """Anything that can be chosen for a patient: a series, a structure set, a registration."""

    path: Path
    header: Dataset

    @property
    def series_uid(self) -> str:
        return text(self.header, "SeriesInstanceUID")

    @property
    def frame_of_reference(self) -> str:
        """A series that names none shares its space with no other."""
        return text(self.header, "FrameOfReferenceUID") or self.series_uid

    @property
    def description(self) -> str:
        return text(self.header, "SeriesDescription")

    @property
    def date(self) -> str:
        return text(self.header, "StudyDate") or text(self.header, "SeriesDate")

    @property
    def handles(self) -> list[str]:
        """What a user may call it."""
        names = ("SeriesNumber", "SeriesDescription", "StructureSetLabel", "SOPInstanceUID")
        return [self.series_uid, *filter(None, (text(self.header, name) for name in names))]

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    @property
    def digest(self) -> str:
        """Of its files' content, whatever their names."""
        return text_digest(*sorted(map(file_digest, self.paths)))

    def __str__(self) -> str:
        name = text(self.header, "StructureSetLabel") or self.description
        words = (
            text(self.header, "Modality"),
            text(self.header, "SeriesNumber"),
            name and repr(name),
        )
        return f"{' '.join(filter(None, words))} ({self._identity()})"

    def _identity(self) -> str:
        return text(self.header, "SOPInstanceUID")


@dataclass(frozen=True, eq=False)
class Series(Part):
    """``found`` are frames of one matrix and orientation. Their faults show once it is used."""

    found: tuple[Frame, ...]

    @property
    def modality(self) -> Modality:
        return MODALITIES[text(self.header, "Modality")]

    @property
    def is_usable(self) -> bool:
        return self.modality != "PET" or is_attenuation_corrected(self.found[0])

    @property
    def paths(self) -> list[Path]:
        return sorted({frame.path for frame in self.found})

    @cached_property
    def frames(self) -> tuple[Frame, ...]:
        """One for each slice, in order along the normal."""
        normal = plane_steps(self.found[0])[:, 0]
        depths = np.array([corner_of(frame) @ normal for frame in self.found])
        kept: list[int] = []
        for number in np.argsort(depths, kind="stable"):
            if kept and depths[number] - depths[kept[-1]] < SAME_DEPTH_MM:
                self._check_copy(self.found[kept[-1]], self.found[number], depths[number])
            else:
                kept.append(number)
        if len(kept) < 2:
            raise IncompleteError(f"{self} has only one slice. Export the whole series.")
        frames = tuple(self.found[number] for number in kept)
        with reading(self.path):
            hole = find_hole(frames, depths[kept])
        if hole is not None:
            low, high = (corner_of(frames[n])[np.abs(normal).argmax()] for n in (hole, hole + 1))
            raise IncompleteError(
                f"a slice of {self} is missing: there is a gap of {abs(high - low):.4g} mm between "
                f"{low:.1f} and {high:.1f} mm. Export the series again."
            )
        return frames

    @cached_property
    def stack(self) -> Stack:
        return Stack.of(self.frames)

    @property
    def is_sound(self) -> bool:
        """For looking among series, where the faults of those that are not used do not matter."""
        try:
            return bool(self.stack.grid)
        except InputError:
            return False

    def read(self, measures: Measures | None = None) -> Volume:
        """On the stack's grid: CT in HU, and PET in body-weight SUV."""
        _ = self.stack.grid  # Refuses an absurd size before any memory is taken.
        is_ct, factors = self.modality == "CT", None
        if self.modality == "PET":
            with reading(self.path):
                factors = suv_factors(self.frames, measures or Measures())
        values = rescaled_slices(self.frames, factors, air=is_ct)
        return self.stack.image_volume(values, AIR_HU if is_ct else 0.0)

    def _identity(self) -> str:
        return f"{len(self.found)} slices, {self.series_uid}"

    def _check_copy(self, first: Frame, second: Frame, depth: float) -> None:
        read = PixelReader()
        if not np.array_equal(read(first), read(second)):
            raise InputError(
                f"{self} has two different images at {depth:.1f} mm ({first.path} and "
                f"{second.path}), so it holds several phases or echoes. Export one of them."
            )


def is_slice(frame: Frame) -> bool:
    header = frame.header
    kinds = set(f"{frame.text('ImageType')}\\{frame.text('FrameType')}".upper().split("\\"))
    return (
        not text(header, "SOPClassUID").startswith(SECONDARY_CAPTURE)
        and not kinds & NOT_SLICES
        and header.get("SamplesPerPixel", 1) == 1
        and frame.get("ImageOrientationPatient") is not None
    )


def assemble_series(frames: Iterable[Frame]) -> Iterator[Series]:
    """A lone frame, such as a localiser that does not say so, makes no series."""
    groups: dict[tuple[str, ...], list[tuple[Array, list[Frame]]]] = defaultdict(list)
    faulty: dict[str, list[Frame]] = defaultdict(list)
    for frame in frames:
        key = tuple(text(frame.header, name) for name in _GROUPED_BY)
        try:
            steps = plane_steps(frame)
        except InputError:  # Raised again if its series is used.
            faulty[key[0]].append(frame)
            continue
        members = next((m for s, m in groups[key] if np.abs(s - steps).max() < SAME_STEP_MM), None)
        if members is None:
            groups[key].append((steps, [frame]))
        else:
            members.append(frame)
    found = [(key[0], m) for key in sorted(groups) for _, m in groups[key] if len(m) > 1]
    sound = {uid for uid, _ in found}
    found += [(uid, []) for uid, own in faulty.items() if uid not in sound and len(own) > 1]
    for uid, members in found:
        together = (*faulty[uid], *members)
        yield Series(together[0].path, together[0].header, together)
