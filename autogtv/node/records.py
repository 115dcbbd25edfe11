"""What a node keeps on disk about its work. ``status`` reads it while the node runs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from autogtv.documents import Document, Record
from autogtv.errors import InputError
from autogtv.evaluation.review import Review

Stage = Literal["receiving", "waiting", "contouring", "done", "failed"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Job(Document):
    """One patient's images. ``stamp`` says which of their arrivals the ``stage`` is about.

    ``results`` gives, for each series that was contoured, the series that it was made from.
    ``seen`` are all that were there when it was last done.
    """

    patient_id: str = ""
    stamp: int = 0
    stage: Stage = "receiving"
    cause: str = ""
    attempts: int = 0
    seen: tuple[str, ...] = ()
    results: dict[str, tuple[str, ...]] = {}


class Source(Record):
    modality: str
    study_uid: str
    series_uid: str
    slices: int


class Audit(Document):
    """One structure set. The first of ``sources`` is the series that it lies on.

    ``delivered`` gives the time by destination, and ``trouble`` why one has not taken it yet.
    """

    job: str
    made: str
    autogtv_version: str
    model_sha256: str
    sources: tuple[Source, ...]
    instance_uid: str
    file_sha256: str
    review: Review
    delivered: dict[str, str] = {}
    trouble: dict[str, str] = {}
    superseded: bool = False


@dataclass(frozen=True)
class NodeFolder:
    """Jobs and results go by hashes, so that nothing that a caller sends becomes a path."""

    path: Path

    @classmethod
    def of(cls, workspace: Path) -> "NodeFolder":
        return cls(workspace / "dicom_node")

    def images(self, job: str) -> Path:
        return self.path / "images" / job

    def job_file(self, job: str) -> Path:
        return self.path / "jobs" / f"{job}.json"

    def audit_file(self, result: str) -> Path:
        return self.path / "audit" / f"{result}.json"

    def outgoing(self, result: str) -> Path:
        return self.path / "outbox" / f"{result}.dcm"

    def jobs(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("images/*"))

    def stamp(self, job: str) -> int:
        """When its last image came, in nanoseconds. 0 once it is deleted."""
        try:
            return self.images(job).stat().st_mtime_ns
        except FileNotFoundError:
            return 0

    def job(self, name: str) -> Job:
        try:
            return Job.load(self.job_file(name))
        except (FileNotFoundError, InputError):  # The images are what counts.
            return Job()

    def audit(self, result: str) -> Audit | None:
        """None also if it is damaged, so that the result is made again."""
        try:
            return Audit.load(self.audit_file(result))
        except (FileNotFoundError, InputError):
            return None

    def undelivered(self) -> dict[str, Audit]:
        """By result, oldest first. A file counts once its audit record is there."""
        results = (path.stem for path in self.path.glob("outbox/[!.]*.dcm"))
        found = {result: audit for result in results if (audit := self.audit(result))}
        return dict(sorted(found.items(), key=lambda pair: pair[1].made))

    def overview(self) -> list[tuple[str, str, str, str]]:
        """For each job: its name, the patient's ID, its stage and why."""
        unsent, rows = (
            {a.job: "; ".join(a.trouble.values()) for a in self.undelivered().values()},
            [],
        )
        for name in sorted(self.jobs(), key=self.stamp):
            job = self.job(name)
            stage: str
            stage, cause = (
                (job.stage, job.cause) if job.stamp == self.stamp(name) else ("receiving", "")
            )
            if stage == "done" and name in unsent:
                stage, cause = "sending", unsent[name]
            unsent.pop(name, None)
            rows.append((name, job.patient_id, stage, cause))
        for path in self.path.glob("outbox/[!.]*.dcm"):
            record = self.audit_file(path.stem)
            if record.exists() and self.audit(path.stem) is None:
                rows.append(
                    (path.stem, "", "failed", f"{record} is damaged. Send the study again.")
                )
        return rows + [(name, "", "sending", cause) for name, cause in unsent.items()]
