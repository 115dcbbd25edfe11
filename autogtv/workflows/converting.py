"""``autogtv rtstruct``."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from autogtv.console import log
from autogtv.dicom.export import open_export
from autogtv.dicom.patient import Patient
from autogtv.dicom.series import Series
from autogtv.dicom.structure_set_writer import write_structure_set
from autogtv.documents import validate
from autogtv.errors import InputError, ProblemsError
from autogtv.geometry import Box, Volume
from autogtv.intake.choosing import Chooser
from autogtv.io.datasets import DESCRIPTION_FILE, some
from autogtv.io.description import Description
from autogtv.io.images import split_ending
from autogtv.io.labels import is_on_grid, read_labels
from autogtv.io.outputs import check_replaceable
from autogtv.io.outputs import output as guarded_output
from autogtv.targets import Target, declared
from autogtv.workflows.arguments import as_words

STRUCTURE_SET_ENDING, SEG_ENDING = ".rtstruct.dcm", ".seg.dcm"


def write_rtstruct(
    label_file: str | Path,
    dicom: str | Path,
    output: str | Path | None = None,
    *,
    labels: str | Path | None = None,
    names: Mapping[int, str] | None = None,
    series: Sequence[str] = (),
    seg: bool = False,
    overwrite: bool = False,
) -> Path:
    """Turns a label file into a structure set on one patient's DICOM series, and returns its path.

    The ROIs are the targets of the dataset.json ``labels``, by default the one beside the file's
    folder. Else each value is an ROI, named by ``names``. ``seg`` also writes a DICOM SEG.
    """
    source = Path(label_file).expanduser()
    beside = Path(os.path.abspath(source)).parent.parent / DESCRIPTION_FILE
    if labels and names:
        raise InputError("give --labels or --name, not both.")
    labels = labels or (beside if beside.is_file() and not names else None)
    described = Description.load(Path(labels)) if labels else None
    volume = read_labels(
        source, declared(described.targets, described.ignore) if described else None
    )
    targets = described.targets if described else _plain_targets(volume, names or {})
    stem, _ = split_ending(source) or ("", "")
    path = Path(output or source.parent).expanduser()
    path = path / f"{stem}{STRUCTURE_SET_ENDING}" if path.is_dir() or not path.suffix else path
    seg_path = path.with_name(path.name.removesuffix(".dcm").removesuffix(".rtstruct") + SEG_ENDING)
    for planned in [path, *[seg_path] * seg] * (not overwrite):
        check_replaceable(planned)
    chosen = _series_for(volume, Path(dicom).expanduser(), as_words(series))
    write_dicom_contours(
        path, seg_path if seg else None, chosen, volume, targets, overwrite=overwrite
    )
    log.info(
        f"Wrote {path}{f' and {seg_path}' * seg}: {some(t.name for t in targets)} on {chosen}."
    )
    log.info("Next: import it into the planning system, and check it on the scan.")
    return path


def write_dicom_contours(
    path: Path,
    seg_path: Path | None,
    series: Series,
    labels: Volume,
    targets: Sequence[Target],
    notes: str = "",
    *,
    overwrite: bool = False,
) -> None:
    """A file gets its name only once it has been read back."""
    on_slices = series.stack.sample(labels)
    with guarded_output(path, overwrite=overwrite) as partial:
        write_structure_set(partial, series, on_slices, targets, notes)
    if seg_path:
        from autogtv.dicom.segmentation_writer import write_segmentation  # Slow to import.

        with guarded_output(seg_path, overwrite=overwrite) as partial:
            write_segmentation(partial, series, on_slices, targets)


def _plain_targets(labels: Volume, names: Mapping[int, str]) -> tuple[Target, ...]:
    values = sorted({*np.unique(labels.array[labels.array != 0]).tolist(), *names})
    if not values:
        raise InputError("the label file is empty, so there is nothing to write.")
    described = (
        {"name": names.get(v, f"Label_{v}"), "values": [v], "written_as": v} for v in values
    )
    targets = tuple(validate(Target, content, "--name") for content in described)
    if len({target.name for target in targets}) < len(targets):
        raise InputError("two label values are given the same name.")
    return targets


def _series_for(labels: Volume, dicom: Path, wishes: Sequence[str]) -> Series:
    """The series with the label's own grid, else the one that --series names."""
    with open_export(dicom) as export:
        if export.damaged:
            raise ProblemsError(str(dicom), export.damaged)
        if len(export.patients) > 1:
            raise InputError(f"{dicom} holds {len(export.patients)} patients. Give one's folder.")
        patient = Patient.read(export.patients[0], export.files_of(export.patients[0]))
    if not patient.series:
        raise InputError(f"{dicom} holds no CT, PET or MR series.")
    chooser = Chooser(patient, wishes)

    def has_the_grid(series: Series) -> bool:
        return series.is_sound and is_on_grid(labels.grid, series.stack.grid)

    found = chooser.wished(patient.series)
    chosen = chooser.one([s for s in found if has_the_grid(s)] or found, "the label's series")
    if not has_the_grid(chosen):
        _check_resampling(labels, chosen)
    return chosen


def _check_resampling(labels: Volume, series: Series) -> None:
    grid, box = series.stack.grid, Box.around(labels.array)
    if box:
        places = grid.to_index(
            labels.grid.to_patient(np.argwhere(labels.array[box.slices]) + box.start)
        )
        if (outside := ((places < -1) | (places > grid.shape)).any(axis=1)).any():
            raise InputError(
                f"{outside.mean():.0%} of the label lies outside {series}. It is of another scan, "
                "or was saved without its header."
            )
        sampled = series.stack.sample(labels)
        if lost := np.setdiff1d(
            labels.array[box.slices], np.append(sampled[sampled != 0], 0)
        ).tolist():
            raise InputError(f"label {some(lost)} falls between the voxels of {series}.")
    log.warning(f"the label is not on the grid of {series}, and is resampled onto it.")
