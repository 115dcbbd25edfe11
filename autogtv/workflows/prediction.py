"""``autogtv predict``."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from autogtv.console import log, progress
from autogtv.errors import InputError, ProblemsError
from autogtv.fingerprint import Fingerprint
from autogtv.geometry import Volume
from autogtv.io.cases import Case, group_into_cases, listing
from autogtv.io.images import ENDINGS
from autogtv.io.outputs import check_replaceable, contour_path, write_contour
from autogtv.model_folder import Validation
from autogtv.plan import Plan
from autogtv.workflows.predictor import Predictor
from autogtv.workflows.projects import open_project
from autogtv.workflows.summaries import score_text
from autogtv.workspace import Project, Workspace


class FailedCasesError(ProblemsError):
    """Some cases could not be contoured. The others were, and are in ``written``."""

    def __init__(self, source: Path, problems: Sequence[str], written: dict[str, Path]) -> None:
        super().__init__(str(source), problems)
        self.written = written


def predict(
    images: str | Path | None = None,
    output: str | Path | None = None,
    *,
    configuration: str | None = None,
    folds: Sequence[int | str] = (),
    model: str | Path | None = None,
    device: str | None = None,
    mirror: bool = True,
    tile_step: float | None = None,
    overwrite: bool = False,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
) -> dict[str, Path]:
    """Contours each case in the folder ``images``, and returns the files written, by case.

    The defaults are the data set's ``imagesTs`` and the best model that is trained. With ``model``
    and ``images`` no workspace is needed.
    """
    if model and configuration:
        raise InputError("give a model (-m) or a configuration (-c), not both.")
    space = Workspace.at(workspace)
    if model is None:
        model = find_model(configuration, dataset=dataset, workspace=workspace)
    predictor = Predictor(model, folds, device=device, mirror=mirror, tile_step=tile_step)
    plan = predictor.plan
    if images is None:
        project = open_project(space, dataset or plan.dataset)
        source = Fingerprint.load(project.fingerprint_file).folder / "imagesTs"
    else:
        source = Path(images).expanduser()
    cases = _find_cases(source)
    default = space.project(plan.dataset).predictions(plan.name, source)
    folder = default if output is None else Path(output).expanduser()
    _check_output(folder, source)
    log.info(
        f"Contouring {len(cases)} case(s) in {source} with {plan.name} of {plan.dataset}, "
        f"fold {', '.join(predictor.folds)}, on {predictor.device}."
    )
    written, problems = {}, []
    with progress("contouring", len(cases)) as advance:
        for case in cases:
            try:
                written[case.name] = _contour(predictor, case, folder, overwrite=overwrite)
            except InputError as error:
                problems.append(f"case {case.name}: {error}")
            advance("")
    log.info(f"Wrote {len(written)} of {len(cases)} contour(s) to {folder}")
    if problems:
        raise FailedCasesError(source, problems, written)
    log.info("Next: have a clinician review each contour on its scan.")
    return written


def find_model(
    configuration: str | None = None,
    *,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
) -> Path:
    """The folder of a trained configuration. By default, that with the best validation Dice."""
    space = Workspace.at(workspace)
    project = open_project(space, dataset)
    names = [configuration] if configuration else project.configurations()
    plans = [project.load_plan(name) for name in names]
    trained = [plan for plan in plans if project.model(plan).finished_folds()]
    if not trained:
        name = plans[0].name if configuration else space.state().recommended
        message = (
            f"no fold of {configuration or project.name} has finished training under its current "
            f"plan. Run '{space.command('train', name, '0', project=project)}'"
        )
        earlier = [m.path for plan in plans for m in project.models_of(plan.name)]
        raise InputError(message + (f", or give -m {earlier[-1]}." if earlier else "."))
    plan = _best(project, trained) if len(trained) > 1 else trained[0]
    model = project.model(plan)
    # What the digest leaves out, such as the tile step, may be edited after training.
    if Plan.load(model.plan_file) != plan:
        plan.save(model.plan_file)
    return model.path


def _best(project: Project, plans: Sequence[Plan]) -> Plan:
    """Compared on the cases that all have validated, where there are such."""
    scores = [project.model(plan).validation().dice for plan in plans]
    scored = [set(dice) for dice in scores if dice]
    shared = set.intersection(*scored) if scored else set()
    means = [
        Validation(dice={k: v for k, v in dice.items() if k in shared or not shared}).mean
        for dice in scores
    ]
    listed = ", ".join(f"{p.name} {score_text(m)}" for p, m in zip(plans, means, strict=True))
    log.info(f"Validation Dice on {'the same' if shared else 'different'} cases: {listed}.")
    return plans[int(np.argmax([-1 if mean is None else mean for mean in means]))]


def _find_cases(source: Path) -> list[Case]:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images with -i.")
    if source.is_dir():
        cases = group_into_cases(listing(source))
    else:
        cases = [case for case in group_into_cases(listing(source.parent)) if source in case.files]
    if not cases:
        raise InputError(f"{source} holds no image ending in {', '.join(ENDINGS)}.")
    return cases


def _check_output(folder: Path, source: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder with -o.")
    if folder.resolve() == (source if source.is_dir() else source.parent).resolve():
        raise InputError(f"{folder} holds the images. Give another folder with -o.")


def _contour(predictor: Predictor, case: Case, folder: Path, *, overwrite: bool) -> Path:
    if case.files and not overwrite:  # Before the work, though it is checked again on writing.
        check_replaceable(contour_path(folder, case.name, case.files[0]))
    contour = predictor.predict_case(case)
    path = contour_path(folder, case.name, contour.like)
    write_contour(path, contour.labels, contour.like, overwrite=overwrite)
    log.info(f"  {case.name}: {_volumes(predictor.plan, contour.labels)}")
    return path


def _volumes(plan: Plan, labels: Volume) -> str:
    found = labels.array[labels.array != 0]
    sizes = {t.name: t.mask(found).sum() * labels.grid.voxel_volume / 1000 for t in plan.targets}
    return ", ".join(f"{n} {v:.2f} cm3" if v else f"{n} not found" for n, v in sizes.items())
