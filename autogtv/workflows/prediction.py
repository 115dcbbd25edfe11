"""``autogtv predict``."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from autogtv.console import log, progress
from autogtv.errors import AutogtvError, FailedCasesError, InputError
from autogtv.evaluation.review import Review
from autogtv.fingerprint import Fingerprint
from autogtv.io.cases import Case, group_into_cases, listing
from autogtv.io.images import ENDINGS
from autogtv.plan import Plan, configuration_name
from autogtv.workflows.arguments import as_words
from autogtv.workflows.deliverables import Delivery
from autogtv.workflows.models import find_model
from autogtv.workflows.predictor import Predictor
from autogtv.workflows.projects import current_data, open_project
from autogtv.workspace import Project, Workspace

Job = Callable[[], tuple[Path, Review]]


def predict(
    images: str | Path | None = None,
    output: str | Path | None = None,
    *,
    configuration: str | None = None,
    folds: Sequence[int | str] = (),
    model: str | Path | None = None,
    held_out: bool = False,
    device: str | None = None,
    mirror: bool = True,
    tile_step: float | None = None,
    probabilities: bool = False,
    uncertainty: bool = False,
    whole_scan: bool = False,
    thorough: bool = False,
    series: Sequence[str] = (),
    patients: str | Path | None = None,
    seg: bool = False,
    shards: int = 1,
    shard: int = 0,
    overwrite: bool = False,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
) -> dict[str, Path]:
    """Contours each case in the folder ``images``, and returns the label files, by case.

    The defaults are the data set's ``imagesTs`` and the best of what is trained. ``held_out``
    takes the cases that ``plan`` set aside instead. With ``model`` and ``images`` no workspace is
    needed.

    A folder with no image file in it is searched for DICOM, and each patient also gets a structure
    set, and with ``seg`` a DICOM SEG. ``series`` and ``patients`` are as for ``import_dicom``.

    Of ``shards`` runs, each with its own ``shard`` from 0 on, every case falls to one. A case that
    was finished from the same files, model and options is not contoured again.
    """
    if model and configuration:
        raise InputError("give a model (-m) or a configuration (-c), not both.")
    if images and held_out:
        raise InputError("give images (-i) or --held-out, not both.")
    if not 0 <= shard < shards:
        raise InputError(f"with {shards} shard(s), --shard must be from 0 to {shards - 1}.")
    space = Workspace.at(workspace)
    if model is None:
        model = find_model(configuration, dataset=dataset, workspace=workspace)
    predictor = Predictor(
        model,
        folds,
        device=device,
        mirror=mirror,
        tile_step=tile_step,
        whole_scan=whole_scan,
        thorough=thorough,
    )
    plan = predictor.plan
    if images is None:
        source, cases = _own_cases(open_project(space, dataset or plan.dataset), plan, held_out)
    else:
        source = Path(images).expanduser()
        cases = _find_cases(source, plan)
    name = (
        "selected"
        if Path(model).suffix == ".json"
        else configuration_name(Path(model).stem)
        if Path(model).is_file()
        else plan.name
    )
    name += f"_held_out_{plan.data_digest[:6]}" * held_out
    default = space.project(plan.dataset).predictions(name, source)
    folder = default if output is None else Path(output).expanduser()
    _check_output(folder, source)
    delivery = Delivery(
        predictor, folder, overwrite, probabilities, uncertainty, slice(shard, None, shards)
    )
    if cases and (series or patients or seg):
        raise InputError(
            f"--series, --patients and --seg are for DICOM, and {source} holds images."
        )
    if cases:
        return _run(delivery, source, {c.name: partial(delivery.deliver, c) for c in cases})
    return _predict_dicom(delivery, source, as_words(series), patients, seg)


def _predict_dicom(
    delivery: Delivery, source: Path, wishes: Sequence[str], table: str | Path | None, seg: bool
) -> dict[str, Path]:
    # Imported here, so that image files do not wait for pydicom.
    from autogtv.dicom.export import NoDicomError, open_export
    from autogtv.dicom.patient import Patient
    from autogtv.intake.codes import file_stem
    from autogtv.intake.corrections import read_corrections
    from autogtv.workflows.dicom_delivery import DicomDelivery

    def deliver(case: str, patient_id: str) -> tuple[Path, Review]:
        patient = Patient.read(patient_id, export.files_of(patient_id))
        return DicomDelivery(delivery, wishes, seg).deliver(case, patient, corrections[patient_id])

    try:
        with open_export(source) as export:
            corrections = read_corrections(table, export.patients)
            cases = {file_stem(patient, export.patients): patient for patient in export.patients}
            jobs: dict[str, Job] = {case: partial(deliver, case, cases[case]) for case in cases}
            return _run(delivery, source, jobs, export.damaged, "a structure set, ")
    except NoDicomError as error:
        raise InputError(
            f"{error} It holds no image ending in {', '.join(ENDINGS)} either."
        ) from error


def _run(
    delivery: Delivery,
    source: Path,
    jobs: Mapping[str, Job],
    damaged: Sequence[str] = (),
    also: str = "",
) -> dict[str, Path]:
    predictor, jobs = delivery.predictor, dict(list(jobs.items())[delivery.share])
    log.info(
        f"Contouring {len(jobs)} case(s) in {source} with {predictor.name} of "
        f"{predictor.plan.dataset}, on {predictor.device}."
    )
    written, problems, flagged = {}, list(damaged), 0
    with progress("contouring", len(jobs)) as advance:
        for case, job in jobs.items():
            try:
                written[case], review = job()
                flagged += bool(review.flags)
                _log_review(review)
            except AutogtvError as error:
                problems.append(f"case {case}: {error}")
            advance("")
    log.info(
        f"Wrote {len(written)} of {len(jobs)} contour(s) to {delivery.folder}, each with {also}a "
        f"picture and notes. {flagged} flagged."
    )
    if problems:
        raise FailedCasesError(source, problems, written)
    log.info("Next: have a clinician review each contour on its scan.")
    return written


def _own_cases(project: Project, plan: Plan, held_out: bool) -> tuple[Path, list[Case]]:
    if not held_out:
        source = Fingerprint.load(project.fingerprint_file).folder / "imagesTs"
        return source, _find_cases(source, plan)
    data, fingerprint = current_data(project)
    names = {case.name for case in fingerprint.held_out}
    if not names:
        raise InputError(f"{project.name} has no held-out cases. Plan it with --holdout.")
    if plan.data_digest != fingerprint.data_digest:
        raise InputError(f"{plan.name} was trained before these cases were held out.")
    return data.folder / "imagesTr", [case for case in data.cases if case.name in names]


def _find_cases(source: Path, plan: Plan) -> list[Case]:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images with -i.")
    files = listing(source if source.is_dir() else source.parent)
    cases = group_into_cases(files, plan.channel_count)
    return [case for case in cases if source.is_dir() or source in case.files]


def _check_output(folder: Path, source: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder with -o.")
    if folder.resolve() == (source.parent if source.is_file() else source).resolve():
        raise InputError(f"{folder} holds the images. Give another folder with -o.")


def _log_review(review: Review) -> None:
    volumes = ", ".join(f"{name} {t.volume_cm3:.2f} cm3" for name, t in review.targets.items())
    log.info(f"  {review.case}: {volumes}")
    for flag in review.flags:
        log.warning(f"{review.case}: {flag.message}.")
