"""``autogtv status``."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from autogtv.console import log
from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.model_folder import ALL_CASES, FoldFolder
from autogtv.node.records import NodeFolder
from autogtv.plan import Plan
from autogtv.workflows.models import current_selection, trained_models
from autogtv.workflows.projects import current_data, open_project
from autogtv.workflows.summaries import aligned, score_text
from autogtv.workspace import Project, Workspace

DONE, NOT_STARTED = "done", "-"


@dataclass(frozen=True)
class Status:
    """``folds`` gives, by configuration and fold, ``done``, ``-`` or how far training has come.

    ``node`` has, for each patient on a DICOM node, the job's name, the ID, the stage and why.
    """

    folds: dict[str, dict[str, str]]
    selected: tuple[str, ...]
    report: Path | None
    next_command: str
    node: list[tuple[str, str, str, str]]


def status(*, dataset: str | Path | None = None, workspace: str | Path | None = None) -> Status:
    """What is done, and what to run next."""
    space = Workspace.at(workspace)
    served = NodeFolder.of(space.path)
    node = served.overview()
    if served.path.exists():
        stages = Counter(stage for _, _, stage, _ in node)
        log.info(
            f"DICOM node: {', '.join(f'{n} {stage}' for stage, n in stages.items()) or 'empty'}"
        )
        if node:
            log.info(aligned([("job", "patient ID", "stage", "why"), *node]))
        if dataset is None and not space.state_file.exists():
            return Status({}, (), None, "", node)
    if dataset is None and not space.state_file.exists():
        first = space.command("plan", "DATASET")
        log.info(f"Nothing is planned in {space.path}.\nNext: {first}")
        return Status({}, (), None, first, node)
    project = open_project(space, dataset)
    fingerprint = Fingerprint.load(project.fingerprint_file)
    plans = [project.load_plan(name) for name in project.configurations()]
    folds = {plan.name: _fold_states(project, plan) for plan in plans}
    models = trained_models(project)
    selection = current_selection(project, models)
    results = [project.selection_file, project.fingerprint_file, *project.path.glob("plans/*.json")]
    for name in ("validation.json", "weights.safetensors"):
        results += project.path.glob(f"models/*/fold_*/{name}")
    newest = max((path.stat().st_mtime for path in results if path.exists()), default=0.0)
    fresh = project.report_file.exists() and project.report_file.stat().st_mtime >= newest
    report = project.report_file if fresh else None

    held_out = f", {len(fingerprint.held_out)} held out" * bool(fingerprint.held_out)
    log.info(f"{project.name}: {len(fingerprint.cases)} cases{held_out}, in {fingerprint.folder}")
    rows = [("configuration", "folds", "validation Dice")]
    for plan in plans:
        states = "  ".join(f"{name}: {state}" for name, state in folds[plan.name].items())
        scores = project.model(plan).validation()
        dice = f"{score_text(scores.mean)} on {len(scores.dice)} cases" if scores.dice else ""
        stale = plan.data_digest != fingerprint.data_digest
        rows.append((plan.name, "planned before the data set changed" if stale else states, dice))
    log.info(aligned(rows))
    chosen = selection.members if selection else ()
    log.info(f"Selected: {' + '.join(chosen) or 'not yet'}\nReport: {report or 'not yet'}")

    current = {p.name: folds[p.name] for p in plans if p.data_digest == fingerprint.data_digest}
    selected = bool(selection) or not any(model.folder.validated_cases() for model in models)
    words = _next_words(space, project, current, selected=selected, reported=fresh)
    following = space.command(*words, project=None if words[0] == "plan" else project)
    log.info(f"Next: {following}")
    return Status(folds, chosen, report, following, node)


def _fold_states(project: Project, plan: Plan) -> dict[str, str]:
    model = project.model(plan)
    names = [str(number) for number in range(len(plan.folds))]
    names += [ALL_CASES] * (ALL_CASES in model.started_folds() or not names)
    return {name: _fold_state(model.fold(name), plan, name) for name in names}


def _fold_state(fold: FoldFolder, plan: Plan, name: str) -> str:
    if fold.weights.exists():
        validates = name != ALL_CASES and plan.folds[int(name)].val
        return "not validated" if validates and not fold.is_validated(plan.inference) else DONE
    rows = fold.log_rows()
    return f"{rows[-1]['step'] / plan.steps:.0%}" if rows else NOT_STARTED


def _next_words(
    space: Workspace,
    project: Project,
    folds: dict[str, dict[str, str]],
    *,
    selected: bool,
    reported: bool,
) -> tuple[str, ...]:
    try:
        current_data(project)
    except InputError as error:
        log.warning(str(error))
        return "plan", project.name
    if not folds:
        return "plan", project.name
    states = [(name, fold, state) for name in folds for fold, state in folds[name].items()]
    for name, fold, state in states:
        if state not in (DONE, NOT_STARTED):
            return "train", name, fold
    done = [fold for _, fold, state in states if state == DONE]
    if not done:
        name = (
            space.state().recommended if space.state().recommended in folds else next(iter(folds))
        )
        return "train", name, next(iter(folds[name]))
    if not selected:
        return ("select",)
    return ("predict",) if reported else ("report",)
