"""Contouring what a node has gathered."""

import hashlib
import time
from dataclasses import dataclass, field

from autogtv import __version__
from autogtv.console import log
from autogtv.dicom.export import patient_key
from autogtv.dicom.files import parsing, read_file, text
from autogtv.dicom.patient import Patient
from autogtv.dicom.series import Part, Series
from autogtv.dicom.structure_set_writer import write_structure_set
from autogtv.dicom.suv import Measures
from autogtv.errors import AutogtvError, IncompleteError, OutOfMemoryError
from autogtv.files import atomic, file_digest, text_digest
from autogtv.intake.choosing import Chooser
from autogtv.intake.scan import Scan
from autogtv.node.records import Audit, NodeFolder, Source, now
from autogtv.workflows.dicom_delivery import choose_scan, contour_scan, notes_on
from autogtv.workflows.predictor import Contour, Predictor
from autogtv.workflows.registration_pictures import write_registration_pictures

# A study that takes the whole process down must not do so for ever.
MOST_ATTEMPTS = 3
RETRY_SECONDS = 60.0
_PASSING_FAULTS = (OSError, MemoryError, OutOfMemoryError)
_IDENTITY = (
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "FrameOfReferenceUID",
    "SeriesInstanceUID",
)


class _MoreHasComeError(Exception):
    pass


@dataclass(frozen=True)
class Worker:
    """``retry_at`` holds, for each job that has been tried since ``started``, when to try again."""

    folder: NodeFolder
    predictor: Predictor
    model_sha256: str
    wishes: list[str]
    quiet_seconds: float
    started: float = field(default_factory=time.time)
    retry_at: dict[str, float] = field(default_factory=dict)

    def next_job(self) -> str | None:
        """The one that has been quiet longest. A sender gets time to go on after a restart too."""
        names = self.folder.jobs()
        for gone in self.retry_at.keys() - set(names):
            del self.retry_at[gone]
        for name in sorted(names, key=self.folder.stamp):
            stamp = self.folder.stamp(name)
            if stamp and abs(time.time() - max(stamp / 1e9, self.started)) >= self.quiet_seconds:
                job = self.folder.job(name)
                is_due = job.stage != "done" and time.time() >= self.retry_at.get(name, 0)
                if job.stamp != stamp or is_due:
                    return name
        return None

    def work_on(self, name: str) -> None:
        job, stamp = self.folder.job(name), self.folder.stamp(name)
        attempts = 1 + job.attempts * (job.stage == "contouring")
        self._note(name, stamp=stamp, stage="contouring", cause="", attempts=attempts)
        wait = float("inf")
        try:
            paths = sorted(self.folder.images(name).iterdir())
            patient_id = patient_key(read_file(paths[0]))
            self._note(name, patient_id=patient_id)
            if attempts > MOST_ATTEMPTS:
                raise AutogtvError(f"the node was stopped {MOST_ATTEMPTS} times while on it.")
            with parsing("an image"):
                stage, cause = "done", self._contour_all(name, Patient.read(patient_id, paths))
        except _MoreHasComeError:
            stage, cause = "receiving", ""
        except IncompleteError as error:
            stage, cause = "waiting", str(error)
        except _PASSING_FAULTS as error:
            stage, cause, wait = "waiting", f"{error!r}; it is tried again", RETRY_SECONDS
        except Exception as error:  # Whatever one study does, the others go on.
            stage, cause = "failed", str(error) if isinstance(error, AutogtvError) else repr(error)
        self._note(name, stage=stage, cause=cause)
        self.retry_at[name] = time.time() + wait
        # A cause may quote a series' description, and that a patient's name.
        why = "; 'autogtv status' says why" * (stage in ("waiting", "failed"))
        (log.warning if stage == "failed" else log.info)(f"{name}: {stage}{why}.")

    def _note(self, name: str, **changes: object) -> None:
        self.folder.job(name).changed(**changes).save(self.folder.job_file(name))

    def _contour_all(self, name: str, patient: Patient) -> str:
        """Each earlier result whose images have changed, then what is new. Returns the flags."""
        job, flags = self.folder.job(name), ""
        for sources in job.results.values():
            flags = self._contour(name, Chooser(patient, self.wishes, [sources]))
        used = {uid for sources in job.results.values() for uid in sources}
        pets = [s for s in patient.series if s.modality == "PET" and s.series_uid in used]
        # The own CT of a PET that was used on another CT is no new planning CT.
        apart = {s.frame_of_reference for s in patient.series if s.series_uid in job.results}
        helpers = {s.frame_of_reference for s in pets} - apart
        new = {s.series_uid for s in patient.series if s.frame_of_reference not in helpers}
        if (new := new - set(job.seen)) or not job.results:
            latest = list(job.results.values())[-1:]
            flags = self._contour(name, Chooser(patient, self.wishes, [new, *latest]))
        self._note(name, seen=[series.series_uid for series in patient.series])
        return flags

    def _contour(self, name: str, chooser: Chooser) -> str:
        scan, job = choose_scan(self.predictor, chooser, Measures()), self.folder.job(name)
        result = text_digest(name, self.model_sha256, *map(_content, scan.parts()))
        grid, audit = scan.grid_series.series_uid, self.folder.audit(result)
        if audit is None:
            contour = contour_scan(self.predictor, scan, name)
            if self.folder.stamp(name) != job.stamp:
                raise _MoreHasComeError
            audit = self._write(name, result, scan, contour, again=grid in job.results)
        sources = [series.series_uid for series in (scan.grid_series, *scan.channels)]
        self._note(name, results=job.results | {grid: sources})
        return "; ".join(flag.message for flag in audit.review.flags)

    def _write(self, name: str, result: str, scan: Scan, contour: Contour, *, again: bool) -> Audit:
        path, series, labels = self.folder.outgoing(result), scan.grid_series, contour.labels
        notes = "replaces an earlier one, as more images came; " * again + notes_on(contour.review)
        stem = self.folder.job_file(name).with_suffix("")
        write_registration_pictures(stem, scan, labels, overwrite=True)
        with atomic(path) as partial:
            targets = self.predictor.plan.targets
            write_structure_set(partial, series, series.stack.sample(labels), targets, notes)
        audit = Audit(
            job=name,
            made=now(),
            autogtv_version=__version__,
            model_sha256=self.model_sha256,
            sources=[_source(part) for part in scan.parts() if isinstance(part, Series)],
            instance_uid=text(read_file(path), "SOPInstanceUID"),
            file_sha256=file_digest(path),
            review=contour.review,
        )
        audit.save(self.folder.audit_file(result))
        return audit


def _content(part: Part) -> str:
    """The same in whichever transfer syntax it came."""
    if not isinstance(part, Series):
        return text(part.header, "SOPInstanceUID")
    volume = part.read()
    return text_digest(
        [text(part.header, keyword) for keyword in _IDENTITY],
        [frame.text("SOPInstanceUID") for frame in part.frames],
        volume.grid,
        hashlib.sha256(volume.array.data).hexdigest(),
    )


def _source(series: Series) -> Source:
    study, slices = text(series.header, "StudyInstanceUID"), len(series.frames)
    return Source(
        modality=series.modality, study_uid=study, series_uid=series.series_uid, slices=slices
    )
