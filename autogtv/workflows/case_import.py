"""Importing one patient."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from autogtv.dicom.files import text
from autogtv.dicom.patient import Patient, check_one_person
from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.intake.choosing import Chooser, Wanted
from autogtv.intake.codes import Key
from autogtv.intake.corrections import Correction
from autogtv.intake.dataset_writer import DatasetWriter
from autogtv.intake.labelling import Drawing, choose_drawings, target_masks
from autogtv.intake.records import CaseRecord
from autogtv.intake.roi_names import Rules
from autogtv.intake.scan import Scan
from autogtv.io.case_table import NAME_SEPARATOR
from autogtv.preprocessing.checks import check_overlap
from autogtv.workflows.registration_pictures import write_registration_pictures


@dataclass(frozen=True)
class CaseImporter:
    """``used`` counts patients by target and ROI name; ``skipped`` those of ROIs that nearly were.

    ``lacking`` lists the cases of each target that is absent (true) or not contoured (false).
    """

    writer: DatasetWriter
    key: Key
    key_file: Path
    channels: Sequence[Wanted]
    rules: Rules
    absent: Collection[str]
    wishes: Sequence[str]
    keep_ids: bool
    used: Counter[tuple[str, str]] = field(default_factory=Counter)
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)
    lacking: dict[tuple[str, bool], list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, patient: Patient, correction: Correction) -> tuple[str, CaseRecord, bool]:
        """The case, its record, and whether it had to be written."""
        chooser = Chooser(patient, [*self.wishes, *correction.series])
        drawings = choose_drawings(chooser, self.rules, self.channels[0])
        grid = chooser.grid(self.channels[0], [drawing.series for drawing in drawings])
        scan = Scan(chooser, grid, chooser.channels(self.channels, grid), correction.measures)
        check_one_person([grid, *(part for d in drawings for part in (d.outlines, d.series))])
        drawn = {target: rois for d in drawings for target, rois in d.targets.items()}
        missing = [target for target in self.writer.settings.targets if target not in drawn]
        taken = {roi.name for rois in drawn.values() for roi in rois}
        others = {name for outlines in patient.theirs for name in outlines.names} - taken
        near = {
            target: self.rules.passed_over(target, others, by_meaning=target in missing)
            for target in self.rules.patterns
        }
        # An ROI that may be the target rules out that the patient is free of it.
        absent = {target for target in self.absent if not near[target]}
        row = {"not_contoured": NAME_SEPARATOR.join(t for t in missing if t not in absent)}
        row |= {"centre": correction.centre} if correction.centre else {}
        source = _source_digest(scan, drawings)

        case = self.key.case_of(patient.id)
        record = self.writer.record(case) if case else None
        if case and record and record.study != _study_digest(scan):
            raise InputError(
                f"{case} has this ID, and was imported from another study. If this is another "
                f"person, give them another ID. To replace it, delete "
                f"{self.writer.beside_record(case, '.json')}."
            )
        is_new, earlier = not (record and record.source == source), record.row if record else None
        if case is None or record is None or is_new:
            case, record = self._write(scan, drawings, source, row)
        if is_new or earlier != row:
            record = record.changed(row=row)
            centre = text(grid.header, "InstitutionName")
            self.writer.note(case, record, row if earlier != row else {}, centre)
        self.skipped.update((target, name) for target, names in near.items() for name in names)
        self.used.update({(target, roi.name) for target, rois in drawn.items() for roi in rois})
        for target in missing:
            self.lacking[target, target in absent].append(case)
        return case, record, is_new

    def _write(
        self, scan: Scan, drawings: Sequence[Drawing], source: str, row: dict[str, str]
    ) -> tuple[str, CaseRecord]:
        patient, header = scan.chooser.patient, scan.grid_series.header
        if case := self.key.case_of(patient.id):
            self.writer.check_replaceable(case)
        masks = dict(target_masks(scan, drawings))
        names = [channel.name for channel in self.channels]
        check_overlap(names, [scan.alignment(s).motion.place(s.stack.grid) for s in scan.channels])
        with ThreadPoolExecutor() as pool:
            volumes = list(pool.map(scan.on_grid, scan.channels))
        labels, voxels = self.writer.encode(masks, scan.grid)
        record = CaseRecord(
            source=source,
            study=_study_digest(scan),
            voxels=voxels,
            overrides=scan.measures,
            alignment={
                n: scan.alignment(s).method
                for n, s in zip(names[1:], scan.channels[1:], strict=True)
            },
            flags=tuple(scan.doubts(labels)),
            row=row,
        )
        is_pseudonym = text(header, "PatientIdentityRemoved") == "YES"
        case = case or self.key.add(
            self.key_file, patient.id, keep_id=self.keep_ids or is_pseudonym
        )
        self.writer.add(case, [*volumes, labels])
        write_registration_pictures(self.writer.beside_record(case, ""), scan, labels)
        return case, record


def _study_digest(scan: Scan) -> str:
    return text_digest(text(scan.grid_series.header, "StudyInstanceUID"))


def _source_digest(scan: Scan, drawings: Sequence[Drawing]) -> str:
    return text_digest(
        scan.digest([drawing.series for drawing in drawings]),
        [
            (
                d.outlines.digest,
                sorted((t, [r.number for r in rois]) for t, rois in d.targets.items()),
            )
            for d in drawings
        ],
    )
