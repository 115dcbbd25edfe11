"""What a structure set and a segmentation have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from autogtv.dicom.files import text
from autogtv.dicom.series import Part
from autogtv.dicom.stack import Stack
from autogtv.geometry import Array

MAKER = "autogtv"


@dataclass(frozen=True)
class Roi:
    name: str
    number: int


@dataclass(frozen=True, eq=False)
class Outlines(Part, ABC):
    @property
    def uid(self) -> str:
        return text(self.header, "SOPInstanceUID")

    @property
    def is_ours(self) -> bool:
        return text(self.header, "Manufacturer") == MAKER

    @property
    def is_approved(self) -> bool:
        return text(self.header, "ApprovalStatus") == "APPROVED"

    @property
    def is_rejected(self) -> bool:
        return text(self.header, "ApprovalStatus") == "REJECTED"

    @property
    @abstractmethod
    def rois(self) -> list[Roi]:
        """Those that enclose something."""

    @property
    def names(self) -> list[str]:
        """Also of the ROIs that are not to be learnt from."""
        return [roi.name for roi in self.rois]

    @property
    @abstractmethod
    def referenced_series(self) -> set[str]:
        """The UIDs of the series that it was drawn on, if it names any."""

    @abstractmethod
    def frames_of_reference(self, rois: Sequence[Roi]) -> set[str]: ...

    @abstractmethod
    def lies_on(self, rois: Sequence[Roi], stack: Stack) -> bool:
        """Whether every plane of ``rois`` is one of the stack's."""

    @abstractmethod
    def fill(self, mask: Array, roi: Roi, stack: Stack) -> None:
        """Sets the pixels of ``roi`` in ``mask``, which is on the slices of ``stack``."""
