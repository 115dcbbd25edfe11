"""``autogtv import``."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autogtv.console import log, progress
from autogtv.dicom.export import Export, open_export
from autogtv.dicom.files import parsing
from autogtv.dicom.patient import Patient
from autogtv.errors import FailedCasesError, InputError
from autogtv.intake.choosing import Wanted
from autogtv.intake.codes import Key
from autogtv.intake.corrections import read_corrections
from autogtv.intake.dataset_writer import open_for_import
from autogtv.intake.roi_names import Rules, key_of
from autogtv.intake.roi_table import propose_targets, read_rules
from autogtv.io.datasets import some
from autogtv.preprocessing.units import modality_from_name
from autogtv.workflows.arguments import as_words
from autogtv.workflows.case_import import CaseImporter
from autogtv.workflows.summaries import aligned


@dataclass(frozen=True)
class Imported:
    """``cases`` gives the case of each patient ID, and ``new`` those that this run wrote.

    Without targets nothing is imported, and ``roi_table`` is the table that was proposed.
    """

    folder: Path
    cases: dict[str, str] = field(default_factory=dict)
    new: list[str] = field(default_factory=list)
    flags: dict[str, tuple[str, ...]] = field(default_factory=dict)
    roi_table: Path | None = None


def import_dicom(
    export: str | Path,
    dataset: str | Path,
    *,
    channels: Sequence[str] = ("CT",),
    targets: Sequence[str] = (),
    rois: str | Path | None = None,
    absent: Sequence[str] = (),
    series: Sequence[str] = (),
    patients: str | Path | None = None,
    keep_ids: bool = False,
    advise: bool = True,
) -> Imported:
    """Turns the DICOM files under ``export`` into a data set, or adds the new ones to it.

    ``targets`` are such as ``"GTV=GTVp,GTV_T*"``; ``rois`` is a table that does their job. With
    neither, that table is proposed. A patient with no ROI for a target counts as not contoured,
    unless the target is in ``absent``. ``series`` and the table ``patients`` settle what the files
    leave open. If some patients fail, the others are imported and ``FailedCasesError`` is raised.
    """
    source, folder = Path(export).expanduser(), Path(os.path.abspath(Path(dataset).expanduser()))
    channels, targets, absent, series = map(as_words, (channels, targets, absent, series))
    wanted = _wanted_channels(channels, series)
    if targets and rois:
        raise InputError("give --target or --rois, not both.")
    rules = read_rules(Path(rois)) if rois else Rules.parse(targets) if targets else None
    absent_targets = _absent_targets(absent, rules) if rules else set()
    log.info(f"Reading {source}")
    with open_export(source) as found:
        if rules is None:
            return _list_rois(found, folder)
        corrections = read_corrections(patients, found.patients)
        names, key_file = [channel.name for channel in wanted], _beside(folder, "key.json")
        with open_for_import(folder, names, list(rules.patterns)) as writer:
            key = Key.open(key_file, writer.cases)
            importer = CaseImporter(
                writer, key, key_file, wanted, rules, absent_targets, series, keep_ids
            )
            result, problems = Imported(folder), list(found.damaged)
            with progress("importing", len(found.patients)) as advance:
                for patient_id in found.patients:
                    try:
                        with parsing("a file"):
                            patient = Patient.read(patient_id, found.files_of(patient_id))
                            case, record, is_new = importer.add(patient, corrections[patient_id])
                        result.cases[patient_id], result.flags[case] = case, record.flags
                        result.new.extend([case] * is_new)
                    except InputError as error:
                        kept = writer.record(key.case_of(patient_id) or "")
                        earlier = " Its earlier import stays in the data set." * bool(kept)
                        problems.append(f"patient {patient_id}: {error}{earlier}")
                    advance("")
        _log_import(result, importer, len(found.patients))
    if problems:
        raise FailedCasesError(
            source, problems, {c: writer.label_file(c) for c in result.cases.values()}
        )
    if advise:
        log.info(f"Next: {shlex.join(['autogtv', 'plan', str(dataset)])}")
    return result


def _beside(folder: Path, ending: str) -> Path:
    return folder.with_name(f"{folder.name}.{ending}")


def _wanted_channels(channels: Sequence[str], wishes: Sequence[str]) -> list[Wanted]:
    names = [name.strip() for text in channels for name in text.split(",") if name.strip()]
    if not names or len({name.lower() for name in names}) < len(names):
        raise InputError("give each channel once, such as: --channels CT,PET")
    wanted = [Wanted(name, modality_from_name(name)) for name in names]
    given = {wish.partition("=")[0].strip().lower() for wish in wishes if "=" in wish}
    for channel in wanted:
        if channel.modality == "other" and channel.name.lower() not in given:
            raise InputError(
                f"{channel.name!r} is not a channel. Use CT, PET, MR, T1, T2 and so on."
            )
    return wanted


def _absent_targets(absent: Sequence[str], rules: Rules) -> set[str]:
    known = {key_of(name): name for name in rules.patterns}
    if unknown := [name for name in absent if key_of(name) not in known]:
        raise InputError(
            f"--absent {unknown[0]} is not one of the targets: {some(known.values())}."
        )
    return {known[key_of(name)] for name in absent}


def _list_rois(export: Export, folder: Path) -> Imported:
    spellings, counts, problems = dict[str, str](), Counter[str](), list(export.damaged)
    with progress("reading", len(export.patients)) as advance:
        for patient_id in export.patients:
            try:
                sets = Patient.read(patient_id, export.files_of(patient_id)).outlines
                names = [roi.name for o in sets if not o.is_ours for roi in o.rois if roi.name]
                counts.update({spellings.setdefault(key_of(name), name) for name in names})
            except InputError as error:
                problems.append(f"patient {patient_id}: {error}")
            advance("")
    for problem in problems:
        log.warning(problem)
    if not counts:
        raise InputError("there is no structure set or SEG with contours. Export them too.")
    path = _beside(folder, "rois.csv")
    columns = ("roi", "patients", "target", "note")
    rows = [tuple(row.get(c, "") for c in columns) for row in propose_targets(path, counts)]
    log.info(f"ROIs of {len(export.patients)} patient(s):\n{aligned([columns, *rows])}")
    log.info(
        f"Wrote {path}\nNext: edit its target column, and run this command again with "
        f"--rois {shlex.quote(str(path))}"
    )
    return Imported(folder, roi_table=path)


def _log_import(result: Imported, importer: CaseImporter, patients: int) -> None:
    if importer.used:
        rows = [
            (target, name, str(count)) for (target, name), count in sorted(importer.used.items())
        ]
        log.info(aligned([("target", "from the ROI", "patients"), *rows]))
    for (target, name), count in sorted(importer.skipped.items()):
        log.warning(f"the ROI {name!r} of {count} patient(s) is not part of {target}.")
    for (target, is_absent), cases in importer.lacking.items():
        if is_absent:
            log.info(f"{len(cases)} patient(s) have no {target}.")
        else:
            log.warning(
                f"no ROI for {target} in {some(cases)}. cases.csv marks it as not contoured, so "
                "autogtv neither learns nor scores it there; nnU-Net would take it as absent. If "
                f"these patients have none, import again with --absent {shlex.quote(target)}"
            )
    for case, flags in result.flags.items():
        for flag in flags:
            log.warning(f"{case}: {flag}.")
    done, new = len(result.cases), len(result.new)
    log.info(
        f"{done} of {patients} patient(s) are in {result.folder}, {new} of them new or changed."
    )
    if any(patient != case for patient, case in result.cases.items()):
        log.info(f"{importer.key_file} says who they are. Keep it, and do not pass it on.")
