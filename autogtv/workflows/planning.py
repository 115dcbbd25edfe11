"""``autogtv plan``."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autogtv.console import log
from autogtv.devices import resolve_device
from autogtv.durations import format_duration, parse_budget
from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.io.datasets import Dataset, find_dataset, open_dataset
from autogtv.model_folder import ALL_CASES
from autogtv.plan import Plan
from autogtv.planning.defaults import default_budget, recommend
from autogtv.planning.fingerprinting import cases_at_once, take_fingerprint
from autogtv.planning.planner import Request, draft_plan, fit_budget
from autogtv.planning.recipes import DEFAULT_RECIPES, load_recipe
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


def plan_dataset(
    dataset: str | Path,
    *,
    budget: str | float | None = None,
    device: str | None = None,
    planners: Sequence[str | Path] = (),
    channels: Sequence[str] = (),
    memory_gb: float | None = None,
    seed: int = 0,
    remeasure: bool = False,
    workspace: str | Path | None = None,
) -> Planned:
    """Checks, fingerprints, plans and preprocesses a data set.

    ``budget`` is the time of one fold: seconds, or text such as ``"5m"``. ``planners`` are recipe
    names or TOML files, and ``channels`` the names of those to use. ``memory_gb`` caps the memory
    taken on the device.
    """
    space = Workspace.at(workspace)
    seconds = None if budget is None else parse_budget(budget)
    recipes = [load_recipe(planner) for planner in planners or DEFAULT_RECIPES]
    if len({recipe.name for recipe in recipes}) < len(recipes):
        raise InputError("two planners have the same name. Rename one of the files.")
    if memory_gb is not None and not memory_gb > 0:
        raise InputError("--memory must be above 0 GB.")
    meter = Meter(resolve_device(device), afresh=remeasure)
    data = open_dataset(find_dataset(dataset, _known_folders(space)))
    project = space.project(data.name)
    if project.path.resolve().is_relative_to(data.folder.resolve()):
        raise InputError(
            f"{project.path} would lie in the data set's folder, which is only read. Run autogtv "
            "from another folder, or give --workspace."
        )
    numbers = _channel_numbers(data, channels)
    log.info(f"Checking {data.folder}")
    fingerprint = take_fingerprint(data)
    log.info(aligned(fingerprint_rows(fingerprint)))

    hardware = meter.hardware()
    if seconds is None:
        seconds, why = default_budget(fingerprint, hardware)
        log.info(f"No --budget given, so {format_duration(seconds)} a fold: {why}.")
    plans = []
    for recipe in recipes:
        request = Request(fingerprint, recipe, hardware, seconds, numbers, memory_gb, seed)
        draft = draft_plan(request)
        plans.append(fit_budget(draft, request, meter.timing(draft)))
        log.info(f"\n{plans[-1].name}\n{aligned(plan_rows(plans[-1]))}")
    if meter.disturbed:
        log.warning(
            "other programs were using the processor while it was measured. If they will not run "
            "during training, plan again without them: the budget will then buy more."
        )

    cache = CaseCache(project.prepared, data, fingerprint)
    cache.fill(plans, {case.name for case in data.cases}, cases_at_once(data.cases))
    fingerprint.save(project.fingerprint_file)
    _save_plans(project, plans)
    best, why = recommend(fingerprint, plans)
    State(dataset=data.name, recommended=best.name).save(space.state_file)
    log.info(f"\nWrote {len(plans)} plan(s) to {project.plan_file(best.name).parent}")
    log.info(f"Recommended: {best.name}, because {why}.")
    log.info(f"Next: {space.command('train', best.name, '0' if best.folds else ALL_CASES)}")
    return Planned(fingerprint, {plan.name: plan for plan in plans}, best.name)


def _known_folders(workspace: Workspace) -> list[Path]:
    folders = []
    for project in workspace.projects():
        with suppress(InputError):  # Planning again is how a damaged fingerprint is mended.
            folders.append(Fingerprint.load(project.fingerprint_file).folder)
    return folders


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
