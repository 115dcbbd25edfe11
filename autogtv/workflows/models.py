"""Which of a workspace's trained models are current, and which to use."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autogtv.console import log
from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.fingerprint import Fingerprint
from autogtv.model_folder import ModelFolder, Validation
from autogtv.plan import Plan
from autogtv.selection import Selection
from autogtv.stored_models import Member, open_model
from autogtv.workflows.projects import open_project
from autogtv.workflows.summaries import score_text
from autogtv.workspace import Project, Workspace


@dataclass(frozen=True)
class Model:
    plan: Plan
    folder: ModelFolder


def trained_models(project: Project, names: list[str] | None = None) -> list[Model]:
    """Those with a finished fold under their current plan, made for the data as last planned."""
    digest = Fingerprint.load(project.fingerprint_file).data_digest
    models = []
    for plan in map(project.load_plan, names or project.configurations()):
        folder = project.model(plan)
        if not folder.finished_folds():
            continue
        if plan.data_digest != digest:
            log.warning(f"{plan.name} was trained before the data set changed, and is left out.")
            continue
        # What the digest leaves out, such as the tile step, may be edited after training.
        if Plan.load(folder.plan_file) != plan:
            plan.save(folder.plan_file)
        models.append(Model(plan, folder))
    return models


def evidence_of(models: list[Model]) -> str:
    """Changes when there is something new for ``select`` to choose from."""
    return text_digest(
        *(
            (m.folder.path.name, name, m.plan.inference, scores.inference, sorted(scores.dice))
            for m in models
            for name in m.folder.finished_folds()
            if (scores := m.folder.fold(name).validation())
        )
    )


def score_caveats(models: Sequence[Model]) -> list[str]:
    """Why some validation scores cannot be taken at face value."""
    caveats = []
    for model in models:
        name, folds = model.plan.name, set(model.folder.validated_cases().values())
        if folds and model.plan.keep_best_every:
            caveats.append(
                f"{name} kept its best weights on its validation cases, so it scores high on them."
            )
        if model.plan.is_fine_tuned:
            caveats.append(
                f"{name} is fine-tuned, and scores high on any patient that its source saw."
            )
        if not all(fold.is_validated(model.plan.inference) for fold in folds):
            caveats.append(
                f"{name} was validated before its inference was edited; 'train' validates it again."
            )
    return caveats


def current_selection(project: Project, models: list[Model]) -> Selection | None:
    """None also if folds have been trained, or plans changed, since it was made."""
    if not project.selection_file.exists():
        return None
    selection = Selection.load(project.selection_file)
    return selection if selection.evidence == evidence_of(models) else None


def find_model(
    configuration: str | None = None,
    *,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
) -> Path:
    """What ``Predictor`` takes: a configuration's model folder, or the best of what is trained.

    The best is what ``select`` chose. Without that, it is the configuration with the highest
    validation Dice.
    """
    space = Workspace.at(workspace)
    project = open_project(space, dataset)
    models = trained_models(project, [configuration] if configuration else None)
    if not models:
        raise nothing_trained(space, project, configuration)
    if not configuration and project.selection_file.exists():
        if current_selection(project, models):
            return project.selection_file
        again = space.command("select", project=project)
        log.warning(f"the models have changed since 'select', so its choice is not used: {again}")
    return best_model(models).folder.path


def pretrained_member(path: str | Path) -> Member:
    """Of a model, or of the best in a workspace or in one data set's part of it."""
    path = Path(path).expanduser()
    if Workspace(path).state_file.exists():
        path = find_model(workspace=path)
    elif Project(path).fingerprint_file.exists():
        path = find_model(dataset=path.name, workspace=path.parent)
    return open_model(path).members[0]


def nothing_trained(space: Workspace, project: Project, configuration: str | None) -> InputError:
    names = [configuration] if configuration else project.configurations()
    names = [project.load_plan(name).name for name in names]
    first = space.state().recommended if space.state().recommended in names else names[0]
    message = (
        f"no fold of {configuration or project.name} has finished training under its current "
        f"plan. Run '{space.command('train', first, '0', project=project)}'"
    )
    earlier = [model.path for name in names for model in project.models_of(name)]
    return InputError(message + (f", or predict with -m {earlier[-1]}." if earlier else "."))


def best_model(models: list[Model]) -> Model:
    """Compared on the cases that all have validated, where there are such."""
    if len(models) == 1:
        return models[0]
    for caveat in score_caveats(models):
        log.warning(caveat)
    scores = {model.plan.name: model.folder.validation().dice for model in models}
    scored = [set(dice) for dice in scores.values() if dice]
    shared = set.intersection(*scored) if scored else set()
    means = {
        name: Validation(dice={k: v for k, v in dice.items() if k in shared or not shared}).mean
        for name, dice in scores.items()
    }
    listed = ", ".join(f"{name} {score_text(mean)}" for name, mean in means.items())
    log.info(f"Validation Dice on {'the same' if shared else 'different'} cases: {listed}.")
    # With no scores to go by, a run that was extended beats the one that it went on from.
    extended = {model.plan.starts_from for model in models}
    return max(
        models,
        key=lambda m: (means[m.plan.name] or 0, f"models/{m.folder.path.name}" not in extended),
    )
