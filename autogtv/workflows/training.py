"""``autogtv train``."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from autogtv.console import log
from autogtv.devices import resolve_device
from autogtv.durations import format_duration
from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.io.datasets import some
from autogtv.model_folder import ALL_CASES, FoldFolder, ModelFolder, Validation
from autogtv.plan import Fold, Plan
from autogtv.preprocessing.cache import CaseCache
from autogtv.training.trainer import train_fold
from autogtv.workflows.projects import current_data, open_project
from autogtv.workflows.summaries import validation_text
from autogtv.workflows.validation import prepared_dice, validate_fold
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
    advise: bool = True,
) -> Trained:
    """Trains and validates one fold, or every fold. Fold ``"all"`` trains on every case.

    An interrupted fold resumes, and a finished one is left as it is. ``advise`` logs the likely
    next command.
    """
    space = Workspace.at(workspace)
    project = open_project(space, dataset)
    plan = project.load_plan(configuration)
    if workers is not None and workers < 0:
        raise InputError("--workers cannot be below 0.")
    data, fingerprint = current_data(project)
    _check_planned_for(plan, fingerprint)
    folds = _choose_folds(plan, fold, fingerprint)
    where = resolve_device(device or plan.device)
    if not plan.device.startswith(where.type):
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
                _train(plan, split, cache, folder, where, workers)
            if split.val:
                if not folder.is_validated(plan.inference):
                    validate_fold(model, name, split.val, data, where)
                validations[name] = Validation.load(folder.scores)
                log.info(f"Dice on the {len(split.val)} validation cases:")
                log.info(validation_text(validations[name]))
            log.info(f"Wrote {folder.path} in {format_duration(time.monotonic() - started)}")
    if len(validations) > 1:
        log.info(f"Dice over all folds:\n{validation_text(model.validation())}")
    inputs = () if (data.folder / "imagesTs").is_dir() else ("-i", "IMAGES")
    if advise:
        log.info(f"Next: {space.command('predict', *inputs, project=project)}")
    return Trained(model.path, validations)


def _check_planned_for(plan: Plan, fingerprint: Fingerprint) -> None:
    if plan.data_digest != fingerprint.data_digest:
        raise InputError(f"{plan.name} was planned before the data set changed. Plan it again.")
    if unknown := [c.name for c in plan.channels if c.number >= len(fingerprint.channels)]:
        raise InputError(f"{plan.name} uses channels that the data set lacks: {some(unknown)}.")


def _choose_folds(
    plan: Plan, wanted: int | str | None, fingerprint: Fingerprint
) -> dict[str, Fold]:
    names = tuple(case.name for case in fingerprint.cases)
    numbered = {str(number): fold for number, fold in enumerate(plan.folds)}
    if unknown := {name for fold in plan.folds for name in fold.train + fold.val} - set(names):
        raise InputError(
            f"the folds of {plan.name} name unknown or held-out cases: {some(sorted(unknown))}."
        )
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


def _train(
    plan: Plan,
    split: Fold,
    cache: CaseCache,
    folder: FoldFolder,
    device: torch.device,
    workers: int | None,
) -> None:
    judged = split.val if plan.keep_best_every else ()
    cache.fill([plan], {*split.train, *judged}, at_once=1)
    sources = [cache.file(plan, case).open for case in split.train]
    judge = partial(prepared_dice, plan, [cache.file(plan, case) for case in judged], device)
    train_fold(plan, sources, folder, device, workers, judge if judged else None)
