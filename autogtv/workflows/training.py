"""``autogtv train``."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch

from autogtv.console import log, progress
from autogtv.devices import resolve_device
from autogtv.durations import format_duration
from autogtv.errors import InputError
from autogtv.evaluation.overlap import dice_scores
from autogtv.fingerprint import Fingerprint
from autogtv.io.datasets import DESCRIPTION_FILE, Dataset, open_dataset, some
from autogtv.io.labels import read_labels
from autogtv.io.outputs import contour_path, write_contour
from autogtv.model_folder import ALL_CASES, ModelFolder, Validation
from autogtv.plan import Fold, Plan
from autogtv.planning.fingerprinting import cases_at_once, check_unchanged
from autogtv.preprocessing.cache import CaseCache
from autogtv.preprocessing.resampling import resample_labels
from autogtv.training.trainer import train_fold
from autogtv.workflows.predictor import Predictor
from autogtv.workflows.projects import open_project
from autogtv.workflows.summaries import validation_text
from autogtv.workspace import Project, Workspace


@dataclass(frozen=True)
class Trained:
    """``model`` is the folder that ``Predictor`` takes. Fold ``all`` has no validation."""

    model: Path
    validations: dict[str, Validation]


def train(
    configuration: str,
    fold: int | str | None = None,
    *,
    device: str | None = None,
    workers: int | None = None,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
) -> Trained:
    """Trains and validates one fold, or every fold. Fold ``"all"`` trains on every case.

    An interrupted fold resumes, and a finished one is left as it is.
    """
    space = Workspace.at(workspace)
    project = open_project(space, dataset)
    plan = project.load_plan(configuration)
    if workers is not None and workers < 0:
        raise InputError("--workers cannot be below 0.")
    data, fingerprint = _current_data(project, plan)
    folds = _choose_folds(plan, fold, data)
    where = resolve_device(device or plan.device)
    if str(where) != plan.device and where.type != torch.device(plan.device).type:
        log.warning(f"the steps were planned for {plan.device}; on {where} they take another time.")
    model = project.model(plan)
    if not any(model.fold(name).path.exists() for name in folds):
        _mention_earlier_models(project, plan, model)
    plan.save(model.plan_file)
    cache = CaseCache(project.prepared, data, fingerprint)
    validations = {}
    for name, split in folds.items():
        folder, title = model.fold(name), f"{plan.name}, fold {name}, of {data.name}"
        with folder.locked():
            started = time.monotonic()
            if folder.weights.exists():
                log.info(f"{title} is already trained.")
            else:
                expected = format_duration(plan.steps * plan.estimate.step_seconds)
                cases = f"{len(split.train)} cases, {plan.steps} steps, about {expected}"
                log.info(f"Training {title} on {where}: {cases}.")
                cache.fill([plan], set(split.train), cases_at_once(data.cases))
                sources = [cache.file(plan, case).open for case in split.train]
                train_fold(plan, sources, folder, where, workers)
            if split.val:
                validations[name] = folder.validation() or _validate(
                    model, name, split, data, where
                )
                log.info(f"Dice on the {len(split.val)} validation cases:")
                log.info(validation_text(validations[name]))
            log.info(f"Wrote {folder.path} in {format_duration(time.monotonic() - started)}")
    if len(validations) > 1:
        log.info(f"Dice over all folds:\n{validation_text(model.validation())}")
    inputs = () if (data.folder / "imagesTs").is_dir() else ("-i", "IMAGES")
    log.info(f"Next: {space.command('predict', *inputs, project=project)}")
    return Trained(model.path, validations)


def _current_data(project: Project, plan: Plan) -> tuple[Dataset, Fingerprint]:
    fingerprint = Fingerprint.load(project.fingerprint_file)
    if not (fingerprint.folder / DESCRIPTION_FILE).is_file():
        raise InputError(f"{fingerprint.folder} is gone. Plan again with the data set's new path.")
    data = open_dataset(fingerprint.folder)
    check_unchanged(data, fingerprint)
    if plan.data_digest != fingerprint.data_digest:
        raise InputError(f"{plan.name} was planned before {data.name} changed. Plan it again.")
    if unknown := [c.name for c in plan.channels if c.number >= len(data.channels)]:
        raise InputError(f"{plan.name} uses channels that {data.name} lacks: {some(unknown)}.")
    return data, fingerprint


def _choose_folds(plan: Plan, wanted: int | str | None, data: Dataset) -> dict[str, Fold]:
    names = tuple(case.name for case in data.cases)
    numbered = {str(number): fold for number, fold in enumerate(plan.folds)}
    if unknown := {name for fold in plan.folds for name in fold.train + fold.val} - set(names):
        raise InputError(f"the folds of {plan.name} name unknown cases: {some(sorted(unknown))}.")
    everything = {ALL_CASES: Fold(train=names, val=())}
    if wanted is None:
        return numbered or everything
    folds, name = numbered | everything, str(wanted).lower()
    if name not in folds:
        raise InputError(f"{plan.name} has no fold {wanted}. It has {', '.join(folds)}.")
    return {name: folds[name]}


def _mention_earlier_models(project: Project, plan: Plan, model: ModelFolder) -> None:
    if earlier := [other for other in project.models_of(plan.name) if other != model]:
        paths = some(other.path for other in earlier)
        log.info(f"The plan has changed. What was trained before stays in {paths}")


def _validate(
    model: ModelFolder, name: str, split: Fold, data: Dataset, device: torch.device
) -> Validation:
    """Through the ordinary predictor, and scored on each label's own grid."""
    predictor, folder = Predictor(model.path, [name], device=str(device)), model.fold(name)
    dice = {}
    with progress("validating", len(split.val)) as advance:
        for case in (case for case in data.cases if case.name in split.val):
            contour = predictor.predict_case(case)
            path = contour_path(folder.predictions, case.name, contour.like)
            write_contour(path, contour.labels, contour.like)
            truth = read_labels(case.label or Path(), data.targets)
            predicted = resample_labels(contour.labels, truth.grid)
            dice[case.name] = dice_scores(truth.array, predicted, data.targets)
            advance("")
    validation = Validation(dice=dice)
    validation.save(folder.scores)
    return validation
