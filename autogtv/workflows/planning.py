"""``autogtv plan``."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from autogtv.console import log
from autogtv.devices import resolve_device
from autogtv.durations import format_duration, parse_budget
from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.hardware import Hardware
from autogtv.io.datasets import Dataset, find_dataset, open_dataset
from autogtv.model_folder import ALL_CASES
from autogtv.plan import Plan
from autogtv.planning.budgeting import BUDGET_TOLERANCE, fit_budget
from autogtv.planning.defaults import default_budget, recommend
from autogtv.planning.fingerprinting import cases_at_once, take_fingerprint
from autogtv.planning.planner import Request, draft_plan
from autogtv.planning.recipes import DEFAULT_RECIPES, Recipe, load_recipe
from autogtv.preprocessing.cache import CaseCache
from autogtv.preprocessing.units import modality_from_name
from autogtv.workflows.measuring import Meter
from autogtv.workflows.summaries import aligned, fingerprint_rows, plan_rows
from autogtv.workspace import Project, State, Workspace


@dataclass(frozen=True)
class Planned:
    fingerprint: Fingerprint
    plans: dict[str, Plan]
    recommended: str


@dataclass(frozen=True)
class Options:
    """What the user asked of planning, checked before any image is read."""

    recipes: list[Recipe]
    channels: Sequence[str]
    holdout: str | None
    device: torch.device
    memory_gb: float | None
    seed: int

    @classmethod
    def of(
        cls,
        planners: Sequence[str | Path],
        channels: Sequence[str],
        holdout: str | None,
        device: str | None,
        memory_gb: float | None,
        seed: int,
    ) -> "Options":
        named = [planners] if isinstance(planners, str | Path) else planners
        recipes = [load_recipe(planner) for planner in named or DEFAULT_RECIPES]
        if len({recipe.name for recipe in recipes}) < len(recipes):
            raise InputError("two planners have the same name. Rename one of the files.")
        if memory_gb is not None and not memory_gb > 0:
            raise InputError("--memory must be above 0 GB.")
        return cls(recipes, channels, holdout, resolve_device(device), memory_gb, seed)


@dataclass(frozen=True)
class Survey:
    """A checked data set and a measured device: all that plans are made from."""

    workspace: Workspace
    options: Options
    data: Dataset
    fingerprint: Fingerprint
    channels: list[int]
    meter: Meter
    hardware: Hardware

    def plan(self, recipes: Sequence[Recipe], seconds: float, further_cases: int = 0) -> Planned:
        """Makes the plans, prepares their cases and stores both."""
        fingerprint, project = self.fingerprint, self.workspace.project(self.data.name)
        plans = [self._plan_one(recipe, seconds, further_cases) for recipe in recipes]
        if self.meter.disturbed:
            log.warning(
                "other programs were using the processor while it was measured. If they will not "
                "run during training, plan again without them: the budget will then buy more."
            )
        cache = CaseCache(project.prepared, self.data, fingerprint)
        cache.fill(plans, {case.name for case in fingerprint.cases}, cases_at_once(self.data.cases))
        fingerprint.save(project.fingerprint_file)
        _save_plans(project, plans)
        place, why = recommend(fingerprint, recipes)
        best = plans[place].name
        State(dataset=project.name, recommended=best).save(self.workspace.state_file)
        log.info(f"\nWrote {len(plans)} plan(s) to {project.plan_file(best).parent}")
        if len(plans) > 1:
            log.info(f"Recommended: {best}, because {why}.")
        return Planned(fingerprint, {plan.name: plan for plan in plans}, best)

    def _plan_one(self, recipe: Recipe, seconds: float, further_cases: int) -> Plan:
        memory, seed = self.options.memory_gb, self.options.seed
        request = Request(
            self.fingerprint,
            recipe,
            self.hardware,
            seconds,
            self.channels,
            memory,
            seed,
            further_cases,
        )
        draft = draft_plan(request)
        plan = fit_budget(draft, request, self.meter.timing(draft))
        log.info(f"\n{plan.name}\n{aligned(plan_rows(plan))}")
        if (needed := plan.estimate.fold_seconds) > (1 + BUDGET_TOLERANCE) * seconds:
            log.warning(
                f"a fold of {plan.name} will take about {format_duration(needed)}, not "
                f"{format_duration(seconds)}. Its {plan.steps} steps: {plan.reasons['steps']}."
            )
        return plan


def plan_dataset(
    dataset: str | Path,
    *,
    budget: str | float | None = None,
    device: str | None = None,
    planners: Sequence[str | Path] = (),
    channels: Sequence[str] = (),
    holdout: str | None = None,
    memory_gb: float | None = None,
    seed: int = 0,
    remeasure: bool = False,
    workspace: str | Path | None = None,
) -> Planned:
    """Checks, fingerprints, plans and preprocesses a data set.

    ``budget`` is the time of one fold: seconds, or text such as ``"5m"``. ``planners`` are recipe
    names or TOML files, and ``channels`` the names of those to use. ``holdout`` sets test patients
    aside: ``"20%"``, centres, or ``"none"``; left out, it stays as it was last planned.
    ``memory_gb`` caps the memory taken on the device.
    """
    space = Workspace.at(workspace)
    seconds = None if budget is None else parse_budget(budget)
    options = Options.of(planners, channels, holdout, device, memory_gb, seed)
    survey = survey_dataset(locate(dataset, space), options, space, remeasure=remeasure)
    if seconds is None:
        seconds, why = default_budget(survey.fingerprint, survey.hardware)
        log.info(f"No --budget given, so {format_duration(seconds)} a fold: {why}.")
    planned = survey.plan(options.recipes, seconds)
    fold = "0" if planned.plans[planned.recommended].folds else ALL_CASES
    log.info(f"Next: {space.command('train', planned.recommended, fold)}")
    return planned


def locate(dataset: str | Path, workspace: Workspace) -> Path:
    known = [_earlier_fingerprint(project) for project in workspace.projects()]
    return find_dataset(dataset, [fingerprint.folder for fingerprint in known if fingerprint])


def survey_dataset(
    folder: Path, options: Options, workspace: Workspace, *, remeasure: bool = False
) -> Survey:
    data = open_dataset(folder)
    project = workspace.project(data.name)
    if project.path.resolve().is_relative_to(data.folder.resolve()):
        raise InputError(
            f"{project.path} would lie in the data set's folder, which is only read. Run autogtv "
            "from another folder, or give --workspace."
        )
    channels = _channel_numbers(data, options.channels)
    holdout, drawn, earlier = options.holdout or "", [], _earlier_fingerprint(project)
    # Test patients stay out of training until the user asks for others.
    if earlier and options.holdout in (None, earlier.holdout):
        holdout, drawn = earlier.holdout, [case.name for case in earlier.held_out]
    log.info(f"Checking {data.folder}")
    fingerprint = take_fingerprint(data, holdout, drawn)
    log.info(aligned(fingerprint_rows(fingerprint)))
    meter = Meter(options.device, afresh=remeasure)
    return Survey(workspace, options, data, fingerprint, channels, meter, meter.hardware())


def _earlier_fingerprint(project: Project) -> Fingerprint | None:
    with suppress(InputError, FileNotFoundError):  # Planning again is how a damaged one is mended.
        return Fingerprint.load(project.fingerprint_file)
    return None


def _channel_numbers(dataset: Dataset, wanted: Sequence[str]) -> list[int]:
    """By name, by number, or by modality: ``PET`` finds a channel named ``SUV``."""
    names = dict(enumerate(dataset.channels))
    numbers = set()
    for word in [wanted] if isinstance(wanted, str) else wanted:
        word, modality = word.strip(), modality_from_name(word)
        found = [n for n, name in names.items() if word.lower() in (name.lower(), str(n))]
        if not found and modality in ("CT", "PET"):
            found = [n for n, name in names.items() if modality_from_name(name) == modality]
        if len(found) != 1:
            listed = ", ".join(f"{number} ({name})" for number, name in names.items())
            raise InputError(f"{word!r} does not name one channel of {dataset.name}: {listed}.")
        numbers.add(found[0])
    return sorted(numbers or names)


def _save_plans(project: Project, plans: Sequence[Plan]) -> None:
    for plan in plans:
        if kept := project.save_plan(plan):
            log.info(f"The earlier plan for {plan.name} is kept as {kept}")
