"""What ``predict`` does for one patient's DICOM files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autogtv.dicom.files import parsing
from autogtv.dicom.patient import Patient
from autogtv.dicom.suv import Measures
from autogtv.evaluation.review import Flag, Review
from autogtv.intake.choosing import Chooser, Wanted
from autogtv.intake.corrections import Correction
from autogtv.intake.scan import Scan
from autogtv.io.images import ENDINGS
from autogtv.io.outputs import discard
from autogtv.workflows.converting import SEG_ENDING, STRUCTURE_SET_ENDING, write_dicom_contours
from autogtv.workflows.deliverables import Delivery
from autogtv.workflows.predictor import Contour, Predictor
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
            chooser = Chooser(patient, [*self.wishes, *correction.series])
            scan = choose_scan(predictor, chooser, correction.measures)
            source = scan.digest(), self.seg
            if review := delivery.finished(case, source, *files):
                return path, review
            delivery.check_replaceable(case, *files)
            contour = contour_scan(predictor, scan, case)
        # Neither may stay from an earlier run, to stand beside a new contour.
        discard([structure_set, seg])
        write_registration_pictures(
            delivery.folder / case, scan, contour.labels, overwrite=delivery.overwrite
        )
        delivery.write(contour, path, None)
        write_dicom_contours(
            structure_set,
            seg if self.seg else None,
            scan.grid_series,
            contour.labels,
            predictor.plan.targets,
            notes_on(contour.review),
            overwrite=delivery.overwrite,
        )
        delivery.finish(case, source)
        return path, contour.review


def choose_scan(predictor: Predictor, chooser: Chooser, measures: Measures) -> Scan:
    wanted = {c.number: Wanted(c.name, c.modality) for c in predictor.channels}
    channels = list(wanted.values())
    grid = chooser.planning_series(channels, wanted.get(predictor.plan.grid_channel, channels[0]))
    return Scan(chooser, grid, chooser.channels(channels, grid), measures)


def contour_scan(predictor: Predictor, scan: Scan, case: str) -> Contour:
    """Its notes start with any doubt about the registration."""
    volumes = [scan.in_place(series) for series in scan.channels]
    contour = predictor.contour(volumes, scan.grid, case=case)
    doubts = [Flag(kind="registration", message=doubt) for doubt in scan.doubts(contour.labels)]
    return replace(contour, review=contour.review.changed(flags=(*doubts, *contour.review.flags)))


def notes_on(review: Review) -> str:
    return "; ".join([f"model {review.model}", *(flag.message for flag in review.flags)])
