"""What ``predict`` does for one patient's DICOM files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autogtv.dicom.files import parsing
from autogtv.dicom.patient import Patient
from autogtv.evaluation.review import Flag, Review
from autogtv.intake.choosing import Chooser, Wanted
from autogtv.intake.corrections import Correction
from autogtv.intake.scan import Scan
from autogtv.io.images import ENDINGS
from autogtv.io.outputs import discard
from autogtv.workflows.converting import SEG_ENDING, STRUCTURE_SET_ENDING, write_dicom_contours
from autogtv.workflows.deliverables import Delivery
from autogtv.workflows.registration_pictures import write_registration_pictures


@dataclass(frozen=True)
class DicomDelivery:
    delivery: Delivery
    wishes: Sequence[str] = ()
    seg: bool = False

    def deliver(self, case: str, patient: Patient, correction: Correction) -> tuple[Path, Review]:
        delivery, predictor = self.delivery, self.delivery.predictor
        path = delivery.folder / f"{case}{ENDINGS[0]}"
        structure_set, seg = (
            delivery.folder / f"{case}{e}" for e in (STRUCTURE_SET_ENDING, SEG_ENDING)
        )
        files = path, structure_set, *[seg] * self.seg
        with parsing("a file"):
            scan = self.choose(patient, correction)
            source = scan.digest(), self.seg
            if review := delivery.finished(case, source, *files):
                return path, review
            delivery.check_replaceable(case, *files)
            volumes = [scan.in_place(series) for series in scan.channels]
        contour = predictor.contour(volumes, scan.grid, case=case)
        doubts = [Flag(kind="registration", message=doubt) for doubt in scan.doubts(contour.labels)]
        review = contour.review.changed(flags=(*doubts, *contour.review.flags))
        # Neither may stay from an earlier run, to stand beside a new contour.
        discard([structure_set, seg])
        write_registration_pictures(
            delivery.folder / case, scan, contour.labels, overwrite=delivery.overwrite
        )
        delivery.write(replace(contour, review=review), path, None)
        notes = "; ".join([f"model {predictor.name}", *(flag.message for flag in review.flags)])
        write_dicom_contours(
            structure_set,
            seg if self.seg else None,
            scan.grid_series,
            contour.labels,
            predictor.plan.targets,
            notes,
            overwrite=delivery.overwrite,
        )
        delivery.finish(case, source)
        return path, review

    def choose(self, patient: Patient, correction: Correction) -> Scan:
        predictor = self.delivery.predictor
        wanted = {c.number: Wanted(c.name, c.modality) for c in predictor.channels}
        channels, chooser = (
            list(wanted.values()),
            Chooser(patient, [*self.wishes, *correction.series]),
        )
        grid = chooser.planning_series(
            channels, wanted.get(predictor.plan.grid_channel, channels[0])
        )
        return Scan(chooser, grid, chooser.channels(channels, grid), correction.measures)
