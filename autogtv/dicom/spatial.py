"""Reading a Spatial Registration object, rigid or deformable."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
from pydicom import Dataset

from autogtv.dicom.files import items, reading, text
from autogtv.dicom.series import Part
from autogtv.geometry import Array, Grid
from autogtv.preprocessing.motion import Motion


@dataclass(frozen=True, eq=False)
class SpatialRegistration(Part):
    """``frames_by_image`` serves the items that name images and no frame of reference."""

    frames_by_image: Mapping[str, str]

    def motion(self, fixed: str, moving: str) -> Motion | None:
        """From the frame of reference ``fixed`` into ``moving``, if this object links them."""
        with reading(self.path):
            return self._rigid(fixed, moving) or self._deformable(fixed, moving)

    def _rigid(self, fixed: str, moving: str) -> Motion | None:
        # Each matrix leads from its source into this object's own frame.
        matrices = {self.frame_of_reference: np.eye(4)}
        for item in items(self.header, "RegistrationSequence"):
            steps = items(item, "MatrixRegistrationSequence", "MatrixSequence")
            if steps:
                matrices[self._frame_of(item, "FrameOfReferenceUID")] = _product(steps)
        if not {fixed, moving} <= set(matrices):
            return None
        return Motion(np.linalg.inv(matrices[moving]) @ matrices[fixed])

    def _deformable(self, fixed: str, moving: str) -> Motion | None:
        """These lead the other way: from this object's frame into the source."""
        for item in items(self.header, "DeformableRegistrationSequence"):
            source = self._frame_of(item, "SourceFrameOfReferenceUID")
            if (self.frame_of_reference, source) != (fixed, moving):
                continue
            before, after = (
                _product(items(item, f"{name}DeformationMatrixRegistrationSequence"))
                for name in ("Pre", "Post")
            )
            for stored in items(item, "DeformableRegistrationGridSequence"):
                grid, offsets = _field(stored)
                # The standard adds the offsets after the first matrix, and Motion before it.
                return Motion(after @ before, (grid, offsets @ np.linalg.inv(before[:3, :3]).T))
            return Motion(after @ before)
        return None

    def _frame_of(self, item: Dataset, keyword: str) -> str:
        images = (
            text(i, "ReferencedSOPInstanceUID") for i in items(item, "ReferencedImageSequence")
        )
        return text(item, keyword) or next(filter(None, map(self.frames_by_image.get, images)), "")


def _product(steps: list[Dataset]) -> Array:
    matrices = (
        np.array(s.FrameOfReferenceTransformationMatrix, float).reshape(4, 4) for s in steps
    )
    return reduce(lambda earlier, later: later @ earlier, matrices, np.eye(4))


def _field(stored: Dataset) -> tuple[Grid, Array]:
    across, down = np.array(stored.ImageOrientationPatient, float).reshape(2, 3)
    axes = np.column_stack([across, down, np.cross(across, down)])
    grid = Grid.from_xyz(
        stored.GridDimensions, stored.GridResolution, stored.ImagePositionPatient, axes
    )
    offsets = np.frombuffer(stored.VectorGridData, "<f4").reshape(*grid.shape, 3)
    return grid, np.nan_to_num(offsets.astype(float))  # NaN stands for "not defined here".
