"""Contouring what a node has gathered."""

import hashlib
import re
import time
from dataclasses import dataclass

from autogtv import __version__
from autogtv.console import log
from autogtv.dicom.export import patient_key
from autogtv.dicom.files import parsing, read_file, text
from autogtv.dicom.patient import Patient
from autogtv.dicom.structure_set_writer import write_structure_set
from autogtv.dicom.suv import Measures
from autogtv.errors import AutogtvError, IncompleteError
from autogtv.files import atomic, file_digest, text_digest
from autogtv.intake.choosing import Chooser
from autogtv.intake.scan import Scan
from autogtv.node.records import Audit, Job, NodeFolder, Source
from autogtv.node.sending import now
from autogtv.workflows.dicom_delivery import choose_scan, contour_scan, notes_on
from autogtv.workflows.predictor import Contour, Predictor
from autogtv.workflows.registration_pictures import write_registration_pictures

# A study that takes the whole process down must not do so for ever.
MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class Worker:
    folder: NodeFolder
    predictor: Predictor
    model_sha256: str
    wishes: list[str]
    quiet_seconds: float

    def next_job(self) -> str | None:
        """The one that has been quiet longest, of those with something new."""
        for name in sorted(self.folder.jobs(), key=self.folder.stamp):
            stamp = self.folder.stamp(name)
            if stamp and abs(time.time() - stamp / 1e9) >= self.quiet_seconds:
                job = self.folder.job(name)
                if job.stamp != stamp or job.stage == "contouring":
                    return name
        return None

    def work_on(self, name: str) -> None:
        job, stamp = self.folder.job(name), self.folder.stamp(name)
        attempts = 1 + job.attempts * (job.stamp == stamp)
        job = job.changed(stamp=stamp, stage="contouring", cause="", attempts=attempts)
        job.save(self.folder.job_file(name))
        person = ""
        try:
            paths = sorted(self.folder.images(name).iterdir())
            header = read_file(paths[0])
            person, job = text(header, "PatientName"), job.changed(patient_id=patient_key(header))
            if attempts > MOST_ATTEMPTS:
                raise AutogtvError(f"the node was stopped {MOST_ATTEMPTS} times while on it.")
            with parsing("an image"):
                job = self._contour(name, job, Patient.read(job.patient_id, paths))
        except Exception as error:  # Whatever one study does, the others go on.
            cause = str(error) if isinstance(error, AutogtvError | OSError) else repr(error)
            stage = "waiting" if isinstance(error, IncompleteError) else "failed"
            job = job.changed(stage=stage, cause=_without_name(cause, person))
        job.save(self.folder.job_file(name))
        (log.warning if job.stage == "failed" else log.info)(
            f"{name}: {job.stage}. {job.cause}".strip()
        )

    def _contour(self, name: str, job: Job, patient: Patient) -> Job:
        # A patient may come back with a new CT while the earlier one is still kept.
        sizes = {series.series_uid: len(series.found) for series in patient.series}
        fresh = {uid for uid, size in sizes.items() if job.seen.get(uid) != size}
        chooser = Chooser(patient, self.wishes, (fresh, job.chosen))
        scan = choose_scan(self.predictor, chooser, Measures())
        contour = contour_scan(self.predictor, scan, name)
        if self.folder.stamp(name) != job.stamp:
            return job.changed(stage="receiving", cause="More has come, so it is done again.")
        sources = [scan.grid_series, *(s for s in scan.channels if s is not scan.grid_series)]
        slices = [text(frame.header, "SOPInstanceUID") for frame in scan.grid_series.frames]
        content = hashlib.sha256(contour.labels.array.data).hexdigest()
        result = text_digest(
            name, self.model_sha256, slices, [s.series_uid for s in sources], content
        )
        cause = "Its structure set was made before."
        if not self.folder.audit_file(result).exists():
            self._write(
                name, result, scan, contour, again=scan.grid_series.series_uid in job.chosen
            )
            cause = "; ".join(flag.message for flag in contour.review.flags)
        return job.changed(
            stage="done", cause=cause, seen=sizes, chosen=[s.series_uid for s in sources]
        )

    def _write(self, name: str, result: str, scan: Scan, contour: Contour, *, again: bool) -> None:
        path, targets = self.folder.outgoing(result), self.predictor.plan.targets
        notes = "replaces an earlier one, as more images came; " * again + notes_on(contour.review)
        write_registration_pictures(
            self.folder.job_file(name).with_suffix(""), scan, contour.labels, overwrite=True
        )
        with atomic(path) as partial:
            write_structure_set(
                partial,
                scan.grid_series,
                scan.grid_series.stack.sample(contour.labels),
                targets,
                notes,
            )
        sources = [
            Source(
                modality=s.modality,
                study_uid=text(s.header, "StudyInstanceUID"),
                series_uid=s.series_uid,
                slices=len(s.frames),
            )
            for s in dict.fromkeys([scan.grid_series, *scan.channels])
        ]
        Audit(
            job=name,
            made=now(),
            autogtv_version=__version__,
            model_sha256=self.model_sha256,
            sources=sources,
            instance_uid=text(read_file(path), "SOPInstanceUID"),
            file_sha256=file_digest(path),
            review=contour.review,
        ).save(self.folder.audit_file(result))


def _without_name(cause: str, person: str) -> str:
    """A series' description may hold it."""
    words = "|".join(map(re.escape, re.findall(r"[^\W\d_]{2,}", person)))
    return (
        re.sub(rf"(?<![^\W\d_])({words})(?![^\W\d_])", "...", cause, flags=re.IGNORECASE)
        if words
        else cause
    )
