"""Training that starts from weights: a fine-tuning, or more budget for a finished run."""

from pathlib import Path

from torch import Tensor

from autogtv.durations import parse_budget
from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.model_folder import ModelFolder
from autogtv.networks.weights import load_tensors
from autogtv.plan import Plan
from autogtv.planning.tuning import extended
from autogtv.team import Team
from autogtv.workflows.models import pretrained_member
from autogtv.workspace import Project, Workspace


def derived_plan(
    space: Workspace,
    project: Project,
    plan: Plan,
    fold: int | str | None,
    team: Team,
    *,
    extend: str | float | None,
    pretrained: str | Path | None,
) -> Plan:
    """The plan that ``train``'s options ask for. It is stored as a configuration of its own."""
    if extend is not None and pretrained:
        raise InputError("give --extend or -pretrained_weights, not both.")
    if pretrained:
        if team.size > 1:
            raise InputError("under torchrun, first run 'autogtv plan' with --pretrained.")
        return _tuned(space, project, plan, pretrained)
    if extend is None:
        return plan
    finished = project.model(plan).finished_folds()
    if not finished or str(fold).lower() not in (*finished, "none"):
        raise InputError(
            f"only a finished fold of {plan.name} can be extended, and those are: "
            f"{', '.join(finished) or 'none'}. Train that fold first."
        )
    longer = extended(plan, project.model(plan).path.name, parse_budget(extend))
    if team.leads:
        project.save_plan(longer)
    return longer


def has_start(project: Project, plan: Plan, fold: str) -> bool:
    """False for a fold of an extension that the earlier run has not finished."""
    source = project.path / plan.starts_from
    return not plan.is_extension or ModelFolder(source).fold(fold).weights.exists()


def first_weights(project: Project, plan: Plan, fold: str) -> dict[str, Tensor] | None:
    if not plan.starts_from:
        return None
    source = project.path / plan.starts_from
    path = ModelFolder(source).fold(fold).weights if source.is_dir() else source
    if not path.is_file():
        raise InputError(
            f"fold {fold} of {plan.name} starts from {path}, which is not there. Train that fold "
            "first, or plan again."
        )
    return load_tensors(path)[0]


def _tuned(space: Workspace, project: Project, plan: Plan, pretrained: str | Path) -> Plan:
    from autogtv.workflows.planning import plan_dataset  # Plain training does not wait for it.

    # Planning again would time the step again, and a new number of steps is another model.
    origin = f"pretrained/{pretrained_member(pretrained).first_digest}"
    for known in map(project.load_plan, project.configurations()):
        asked = [(p.data_digest, p.seed, p.estimate.budget_seconds) for p in (known, plan)]
        if known.starts_from.startswith(origin) and asked[0] == asked[1]:
            return known
    planned = plan_dataset(
        Fingerprint.load(project.fingerprint_file).folder,
        budget=plan.estimate.budget_seconds or None,
        device=plan.device,
        pretrained=pretrained,
        memory_gb=plan.estimate.memory_cap_gb or None,
        seed=plan.seed,
        workspace=space.path,
    )
    return planned.plans[planned.recommended]
