"""What is known of a data set. Triples are in order z, y, x of an axial scan."""

from collections.abc import Sequence
from pathlib import Path

from autogtv.documents import Document, Record
from autogtv.files import file_digest
from autogtv.geometry import Floats, Ints
from autogtv.plan import Fold, Landmark, Modality, Units
from autogtv.targets import Target

PERCENTILES = (0.5, 10.0, 50.0, 90.0, 99.5)


class FileStamp(Record):
    """A file's content hash, and the size and times under which it need not be hashed again."""

    status: str
    digest: str

    @classmethod
    def of(cls, path: Path, earlier: "FileStamp | None" = None) -> "FileStamp":
        found = path.stat()
        status = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        if earlier and earlier.status == status:
            return earlier
        return cls(status=status, digest=file_digest(path))


class ImageFacts(Record):
    """One channel of one case. ``units`` is None for a blank one. Values are at PERCENTILES.

    ``label_heights`` are those of the lowest and highest labelled voxel, in mm above a landmark.
    """

    shape: Ints
    spacing: Floats
    units: Units | None
    voxel_digest: str
    body_mm: Floats
    label_beyond_body_mm: float
    typical_value: float
    values: tuple[float, ...]
    target_values: tuple[float, ...]
    label_heights: dict[Landmark, tuple[float, float]] = {}


class TargetFacts(Record):
    """One target in one case. ``offset_mm`` leads from the body's centre to its own."""

    volume_mm3: float
    components: int
    smallest_component_mm3: float
    largest_component_mm3: float
    extent_mm: Floats
    offset_mm: Floats


class CaseFacts(Record):
    """``grid_channel`` is the channel on whose grid the label lies."""

    name: str
    files: tuple[FileStamp, ...]
    grid_channel: int
    images: tuple[ImageFacts, ...]
    targets: tuple[TargetFacts | None, ...]
    not_contoured: tuple[str, ...] = ()

    @property
    def target_volume_mm3(self) -> float:
        return sum(facts.volume_mm3 for facts in self.targets if facts)


class ChannelSummary(Record):
    """Values are at PERCENTILES, each the median over the cases."""

    name: str
    modality: Modality
    units: Units
    blank_share: float
    values: tuple[float, ...]
    target_values: tuple[float, ...]


class TargetSummary(Record):
    """Volumes are at PERCENTILES of the cases that have the target."""

    name: str
    frequency: float
    volumes_mm3: tuple[float, ...]
    median_components: float
    most_components: int


class Fingerprint(Document):
    """``patients`` groups the cases that must stay on one side of a fold.

    ``held_out`` are the test cases, set aside as ``holdout`` asked. Nothing else here counts them.
    ``incomplete`` are the targets that count as not contoured where a label lacks them.
    """

    name: str
    folder: Path
    data_digest: str
    median_spacing: Floats
    median_shape: Ints
    channels: tuple[ChannelSummary, ...]
    targets: tuple[Target, ...]
    target_summaries: tuple[TargetSummary, ...]
    patients: tuple[tuple[str, ...], ...]
    splits: tuple[Fold[str], ...]
    cases: tuple[CaseFacts, ...]
    holdout: str = ""
    incomplete: tuple[str, ...] = ()
    ignore: Target | None = None
    held_out: tuple[CaseFacts, ...] = ()
    held_out_patients: tuple[tuple[str, ...], ...] = ()


def frequency_of(name: str, number: int, cases: Sequence[CaseFacts]) -> float:
    """The share of cases that have a target, among those in which it was looked for."""
    known = [case for case in cases if name not in case.not_contoured]
    return sum(bool(case.targets[number]) for case in known) / max(1, len(known))
