"""What a data set remembers of its import."""

from autogtv.dicom.suv import Measures
from autogtv.documents import Document


class ImportSettings(Document):
    """Label value ``n`` stands for the targets in ``values[n - 1]``. Values are only ever added."""

    channels: tuple[str, ...]
    targets: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]


class CaseRecord(Document):
    """``source`` changes with the files and choices behind the case. ``voxels`` are by value.

    ``row`` is what was last put into cases.csv; a user's edits there stay until it changes.
    """

    source: str
    study: str
    voxels: dict[int, int]
    overrides: Measures
    alignment: dict[str, str]
    flags: tuple[str, ...]
    row: dict[str, str]
