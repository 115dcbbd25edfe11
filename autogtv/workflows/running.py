"""``autogtv run``."""

import time
from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from pathlib import Path

from autogtv.console import log
from autogtv.devices import devices_for_folds
from autogtv.documents import Document
from autogtv.durations import format_duration, parse_budget
from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.model_folder import ALL_CASES
from autogtv.planning.budgeting import BUDGET_TOLERANCE
from autogtv.planning.defaults import default_budget, recommend, share_budget
from autogtv.planning.folds import plan_folds
from autogtv.workflows.launching import run_side_by_side
from autogtv.workflows.models import current_selection, trained_models
from autogtv.workflows.planning import Survey, locate, survey_dataset
from autogtv.workflows.planning_options import Options
from autogtv.workflows.projects import current_data
from autogtv.workflows.reporting import write_report
from autogtv.workflows.selecting import select
from autogtv.workflows.training import train
from autogtv.workspace import Project, State, Workspace


class Schedule(Document):
    """What a run set out to do."""

    budget_seconds: float
    data_digest: str
    configurations: tuple[str, ...]
    folds: tuple[str, ...]


def run(
    dataset: str | Path,
    *,
    budget: str | float | None = None,
    device: str | None = None,
    planners: Sequence[str | Path] = (),
    pretrained: str | Path | None = None,
    channels: Sequence[str] = (),
    holdout: str | None = None,
    incomplete: Sequence[str] | None = None,
    memory_gb: float | None = None,
    seed: int = 0,
    workspace: str | Path | None = None,
) -> Path:
    """Plans, trains, selects and reports within one total ``budget``. Returns the report.

    Called again with the same options, it goes on where it stopped. With several GPUs and no one of
    them named, each trains a fold.
    """
    started = time.monotonic()
    total = None if budget is None else parse_budget(budget)
    space = Workspace.at(workspace)
    options = Options.of(
        planners, channels, holdout, device, memory_gb, seed, incomplete, pretrained
    )
    folder, devices = locate(dataset, space), devices_for_folds(device)
    project = space.project(folder.name)
    recipes = [recipe.model_dump_json(exclude_unset=True) for recipe in options.recipes]
    source = options.pretrained and options.pretrained.first_digest
    request = text_digest(
        folder, recipes, list(channels), holdout, device, memory_gb, seed, incomplete, source
    )
    schedule = _earlier_schedule(project, request, total)
    if schedule:
        log.info(f"Resuming the run on {project.name}.")
        State(dataset=project.name, recommended=schedule.configurations[0]).save(space.state_file)
    else:
        survey = survey_dataset(folder, options, space)
        schedule = _plan_run(
            survey, total, time.monotonic() - started, bool(planners), len(devices)
        )
        schedule.save(project.schedule_file(request))

    # Fold by fold, so that whenever it stops the configurations can be compared.
    jobs = [(name, fold) for fold in schedule.folds for name in schedule.configurations]
    if len(devices) > 1:
        place = "-d", project.name, "--workspace", str(space.path)
        run_side_by_side([("train", *job, *place) for job in jobs], devices)
    else:
        for job in jobs:
            train(*job, dataset=project.name, workspace=workspace, advise=False)
    models = trained_models(project)
    if any(m.folder.validated_cases() for m in models) and not current_selection(project, models):
        select(dataset=project.name, workspace=workspace, advise=False)
    return write_report(device=device, dataset=project.name, workspace=workspace)


def _earlier_schedule(project: Project, request: str, total: float | None) -> Schedule | None:
    with suppress(InputError, FileNotFoundError):  # Whatever has changed, planning again mends it.
        schedule = Schedule.load(project.schedule_file(request))
        _, fingerprint = current_data(project)
        digests = {project.load_plan(name).data_digest for name in schedule.configurations}
        same = total in (None, schedule.budget_seconds)
        if same and digests == {fingerprint.data_digest} == {schedule.data_digest}:
            return schedule
    return None


def _plan_run(
    survey: Survey, total: float | None, spent: float, keep_all: bool, lanes: int
) -> Schedule:
    fingerprint, recipes = survey.fingerprint, survey.options.recipes
    folds = min(len(plan_folds(fingerprint, recipe.folds)[0]) for recipe in recipes)
    if total is None:
        fold_seconds, why = default_budget(fingerprint, survey.hardware)
        total = fold_seconds * max(folds, 1) * (len(recipes) if keep_all else 1)
        log.info(f"No --budget given, so {format_duration(total)} in all: {why}.")
    # Folds run in rounds of one on each device.
    rounds = ceil(max(folds, 1) / lanes)
    share = share_budget(total, spent, len(recipes), rounds, keep_all=keep_all)
    if share.configurations < len(recipes):
        recipes = [recipes[recommend(fingerprint, recipes)[0]]]
    # The report contours the held-out cases with each model, and again with their ensemble.
    tested = len(fingerprint.held_out) * min(len(recipes), 2)
    plans = survey.plan(recipes, share.fold_seconds, tested).plans
    # A recipe that fixes its steps takes what it takes, whatever its share.
    one_fold = sum(plan.estimate.fold_seconds for plan in plans.values())
    most = (1 + BUDGET_TOLERANCE) * total
    if one_fold > most and any(recipe.steps or recipe.epochs for recipe in recipes):
        raise InputError(
            f"one fold takes about {format_duration(one_fold)} with {', '.join(plans)}, and the "
            f"budget is {format_duration(total)}. Raise it, or use a recipe without fixed steps."
        )
    rounds = max(1, min(share.folds, int(most // max(one_fold, 1))))
    folds = min(len(plan.folds) for plan in plans.values())
    count = min(rounds * lanes, max(folds, 1))
    log.info(
        f"\nTraining {count} fold(s) of {', '.join(plans)}: about "
        f"{format_duration(rounds * one_fold)} of the {format_duration(total)}.\n"
    )
    return Schedule(
        budget_seconds=total,
        data_digest=fingerprint.data_digest,
        configurations=tuple(plans),
        folds=tuple(map(str, range(count))) if folds else (ALL_CASES,),
    )
