"""All that an export holds of one patient."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from autogtv.dicom.files import items, read_file, reading, text
from autogtv.dicom.frames import Frame, frames_of
from autogtv.dicom.outlines import Outlines
from autogtv.dicom.segmentation import Segmentation
from autogtv.dicom.series import MODALITIES, Part, Series, assemble_series, is_slice
from autogtv.dicom.spatial import SpatialRegistration
from autogtv.dicom.structure_set import StructureSet
from autogtv.errors import InputError
from autogtv.limits import MAX_FILES_OF_A_PATIENT, check_limit

_OUTLINES = {"RTSTRUCT": StructureSet, "SEG": Segmentation}
USEFUL_MODALITIES = (*MODALITIES, *_OUTLINES, "REG", "RTPLAN")
_CONTENT = (
    "ApprovalStatus",
    "StructureSetROISequence",
    "ROIContourSequence",
    "SegmentSequence",
    "PixelData",
)


@dataclass(frozen=True)
class Patient:
    """``planned`` are the instance UIDs of the structure sets that approved plans refer to."""

    id: str
    series: list[Series]
    outlines: list[Outlines]
    registrations: list[SpatialRegistration]
    planned: set[str]

    @classmethod
    def read(cls, patient_id: str, paths: Sequence[Path]) -> "Patient":
        """From headers alone. A damaged file fails the patient: it may be the one that matters."""
        check_limit(len(paths), MAX_FILES_OF_A_PATIENT, "files of this patient")
        frames: list[Frame] = []
        outlines: list[Outlines] = []
        registrations, planned, frames_by_image = {}, set(), dict[str, str]()
        for path in paths:
            header = read_file(path)
            with reading(path):
                modality, uid = text(header, "Modality"), text(header, "SOPInstanceUID")
                if modality in MODALITIES:
                    frames_by_image[uid] = text(header, "FrameOfReferenceUID")
                    frames += filter(is_slice, frames_of(path, header))
                elif modality in _OUTLINES:
                    if not any(uid == o.uid and _same_content(path, o.path) for o in outlines):
                        outlines.append(_OUTLINES[modality](path, header))
                elif modality == "REG":
                    registrations[uid] = SpatialRegistration(path, header, frames_by_image)
                elif modality == "RTPLAN" and text(header, "ApprovalStatus") == "APPROVED":
                    sets = items(header, "ReferencedStructureSetSequence")
                    planned |= {text(item, "ReferencedSOPInstanceUID") for item in sets}
        series = list(assemble_series(_distinct(frames)))
        return cls(patient_id, series, outlines, [*registrations.values()], planned)

    @property
    def theirs(self) -> list[Outlines]:
        """The sets that people drew and did not reject."""
        return [o for o in self.outlines if not o.is_ours and not o.is_rejected]

    def standing(self, outlines: Outlines) -> int:
        """2 for a set of an approved plan, 1 for an approved one, 0 for a draft."""
        return 2 if outlines.uid in self.planned else int(outlines.is_approved)


def _same_content(first: Path, second: Path) -> bool:
    """Some programs keep the UID of a set that they edit."""
    files = [read_file(path, pixels=True) for path in (first, second)]
    return all(files[0].get(keyword) == files[1].get(keyword) for keyword in _CONTENT)


def check_one_person(parts: Sequence[Part]) -> None:
    """IDs get reused, between hospitals and by anonymisers."""
    for first, second in combinations(parts, 2):
        with reading(second.path):
            births, sexes, names = (
                [text(part.header, keyword) for part in (first, second)]
                for keyword in ("PatientBirthDate", "PatientSex", "PatientName")
            )
        words = [set(re.findall(r"\w\w+", name.casefold())) for name in names]
        shared = words[0] & words[1]
        # With one birth date, a name that changed in part is still one person's.
        one_name = shared in words or (bool(shared) and all(births))
        for trait, differs in (
            ("birth dates", all(births) and len(set(births)) > 1),
            ("sexes", set(sexes) == {"M", "F"}),
            ("names", not one_name),
        ):
            if differs:
                raise InputError(
                    f"{first} and {second} have one patient ID but different {trait}, so they may "
                    "be of different patients. Correct the files, or move one away."
                )


def _distinct(frames: list[Frame]) -> list[Frame]:
    """An instance that was exported twice counts once."""
    names = ("SeriesInstanceUID", "SOPInstanceUID", "ImagePositionPatient")
    return [*{(*map(frame.text, names), frame.index): frame for frame in frames}.values()]
