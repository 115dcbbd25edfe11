"""``autogtv train``."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from autogtv.console import log
from autogtv.devices import release_memory, resolve_device
from autogtv.durations import format_duration
from autogtv.errors import InputError
from autogtv.extras import require_extra
from autogtv.fingerprint import Fingerprint
from autogtv.io.datasets import Dataset, some
from autogtv.model_folder import ALL_CASES, FoldFolder, ModelFolder, Validation
from autogtv.plan import Fold, Plan
from autogtv.preprocessing.cache import CaseCache
from autogtv.team import Team, joined
from autogtv.training.trainer import Setting, train_fold
from autogtv.workflows.launching import run_on_ranks
from autogtv.workflows.projects import current_data, open_project
from autogtv.workflows.starting import derived_plan, first_weights, has_start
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
    gpus: int = 1,
    extend: str | float | None = None,
    pretrained: str | Path | None = None,
    tensorboard: bool = False,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
    advise: bool = True,
) -> Trained:
    """Trains and validates one fold, or every fold. Fold ``"all"`` trains on every case.

    An interrupted fold resumes, and a finished one is left as it is. ``gpus`` processes share each
    batch, as do those that torchrun starts. ``extend`` trains finished folds for that much longer,
    and ``pretrained`` fine-tunes that model with this plan's budget; each makes a configuration of
    its own. ``advise`` logs the likely next command.
    """
    space = Workspace.at(workspace)
    project = open_project(space, dataset)
    plan = project.load_plan(configuration)
    if (workers or 0) < 0 or gpus < 1:
        raise InputError("--workers cannot be below 0, or -num_gpus below 1.")
    if gpus > 1 and ":" in (device or ""):
        raise InputError("-num_gpus takes the first GPUs. Choose others with CUDA_VISIBLE_DEVICES.")
    if tensorboard:
        require_extra("tensorboard")
    data, fingerprint = current_data(project)
    _check_planned_for(plan, fingerprint)
    where = resolve_device(device or plan.device)
    if not plan.device.startswith(where.type):
        log.warning(f"the steps were planned for {plan.device}; on {where} they take another time.")
    with joined(where) as (team, where):
        plan = derived_plan(space, project, plan, fold, team, extend=extend, pretrained=pretrained)
        folds, model = choose_folds(project, plan, fold, fingerprint), project.model(plan)
        if gpus > 1 and team.size == 1:
            Team(size=gpus).part(plan.batch_size)
            words = ["train", plan.name, *[str(fold)] * (fold is not None), "--device", where.type]
            words += ["--workers", str(workers)] * (workers is not None) + [
                "--tensorboard"
            ] * tensorboard
            run_on_ranks(gpus, [*words, "-d", project.name, "--workspace", str(space.path)])
            return Trained(model.path, _validations(model, folds))
        if team.leads:
            if not any(model.fold(name).path.exists() for name in folds):
                _mention_earlier_models(project, plan, model)
            plan.save(model.plan_file)
        cache = CaseCache(project.prepared, data, fingerprint)
        run = _Run(project, plan, data, cache, Setting(where, workers, team, tensorboard))
        for name, split in folds.items():
            run.fold(name, split)
    validations = _validations(model, folds)
    if team.leads and len(validations) > 1:
        log.info(f"Dice over all folds:\n{validation_text(model.validation())}")
    inputs = () if (data.folder / "imagesTs").is_dir() else ("-i", "IMAGES")
    if team.leads and advise:
        log.info(f"Next: {space.command('predict', *inputs, project=project)}")
    return Trained(model.path, validations)


def choose_folds(
    project: Project, plan: Plan, wanted: int | str | None, fingerprint: Fingerprint
) -> dict[str, Fold[str]]:
    names = tuple(case.name for case in fingerprint.cases)
    if any(place >= len(names) for fold in plan.folds for place in fold.train + fold.val):
        raise InputError(f"the folds of {plan.name} count past the data set's {len(names)} cases.")
    numbered = {
        str(number): Fold[str](
            train=[names[n] for n in fold.train], val=[names[n] for n in fold.val]
        )
        for number, fold in enumerate(plan.folds)
    }
    everything = {ALL_CASES: Fold[str](train=names, val=())}
    if wanted is None:
        chosen = {name: fold for name, fold in numbered.items() if has_start(project, plan, name)}
        return chosen or everything
    folds, name = numbered | everything, str(wanted).lower()
    if name not in folds:
        raise InputError(f"{plan.name} has no fold {wanted}. It has {', '.join(folds)}.")
    return {name: folds[name]}


@dataclass(frozen=True)
class _Run:
    project: Project
    plan: Plan
    data: Dataset
    cache: CaseCache
    setting: Setting

    def fold(self, name: str, split: Fold[str]) -> None:
        plan, team, model = self.plan, self.setting.team, self.project.model(self.plan)
        folder, title = model.fold(name), f"{plan.name}, fold {name}, of {self.data.name}"
        start = None if folder.weights.exists() else first_weights(self.project, plan, name)
        with folder.locked() if team.leads else ExitStack():
            started = time.monotonic()
            if team.told(folder.weights.exists()):
                log.info(f"{title} is already trained.")
            else:
                if plan.coarse and not team.told(folder.coarse.weights.exists()):
                    self._train(
                        plan.coarse, split, folder.coarse, f"the coarse stage of {title}", None
                    )
                self._train(plan, split, folder, title, start)
            if team.leads and split.val:
                if not folder.is_validated(plan.inference):
                    validate_fold(model, name, split.val, self.data, self.setting.device)
                log.info(f"Dice on the {len(split.val)} validation cases:")
                log.info(validation_text(Validation.load(folder.scores)))
            log.info(f"Wrote {folder.path} in {format_duration(time.monotonic() - started)}")

    def _train(
        self,
        plan: Plan,
        split: Fold[str],
        folder: FoldFolder,
        title: str,
        start: dict[str, torch.Tensor] | None,
    ) -> None:
        device, team = self.setting.device, self.setting.team
        expected = format_duration(plan.steps * plan.estimate.step_seconds)
        where = f"{team.size} x {device.type}" if team.size > 1 else device
        log.info(
            f"Training {title} on {where}: {len(split.train)} cases, {plan.steps} steps, "
            f"about {expected}."
        )
        judged = split.val if plan.keep_best_every else ()
        if team.leads:
            self.cache.fill([plan], {*split.train, *judged}, at_once=1)
        team.told()
        sources = [self.cache.file(plan, case).open for case in split.train]
        judge = partial(
            prepared_dice, plan, [self.cache.file(plan, case) for case in judged], device
        )
        train_fold(plan, sources, folder, self.setting, judge if judged else None, start)
        release_memory()  # Or validation's would come on top.


def _validations(model: ModelFolder, folds: dict[str, Fold[str]]) -> dict[str, Validation]:
    return {name: found for name in folds if (found := model.fold(name).validation())}


def _check_planned_for(plan: Plan, fingerprint: Fingerprint) -> None:
    if plan.data_digest != fingerprint.data_digest:
        raise InputError(f"{plan.name} was planned before the data set changed. Plan it again.")
    if unknown := [c.name for c in plan.channels if c.number >= len(fingerprint.channels)]:
        raise InputError(f"{plan.name} uses channels that the data set lacks: {some(unknown)}.")


def _mention_earlier_models(project: Project, plan: Plan, model: ModelFolder) -> None:
    if earlier := [other for other in project.models_of(plan.name) if other != model]:
        paths = some(other.path for other in earlier)
        log.info(f"The plan has changed. What was trained before stays in {paths}")
