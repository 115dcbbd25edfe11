"""``autogtv plan``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autogtv.console import log
from autogtv.documents import NewerFormatError
from autogtv.durations import format_duration, parse_budget
from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.fingerprint import Fingerprint
from autogtv.hardware import Hardware
from autogtv.io.datasets import Dataset, find_dataset, open_dataset, some
from autogtv.model_folder import ALL_CASES
from autogtv.networks.transfer import transferred
from autogtv.networks.weights import model_from, save_tensors
from autogtv.plan import Plan
from autogtv.planning.budgeting import BUDGET_TOLERANCE, fit_budget
from autogtv.planning.cascade import CASCADE_RECIPE, cascade_of, needs_cascade, stage_requests
from autogtv.planning.defaults import default_budget, recommend
from autogtv.planning.fingerprinting import cases_at_once, take_fingerprint
from autogtv.planning.planner import Request, draft_plan
from autogtv.planning.recipes import Recipe, load_recipe
from autogtv.planning.tuning import channels_like
from autogtv.preprocessing.cache import CaseCache
from autogtv.stored_models import Member
from autogtv.workflows.measuring import Meter
from autogtv.workflows.planning_options import Options, channel_numbers, target_names
from autogtv.workflows.summaries import aligned, fingerprint_rows, plan_rows
from autogtv.workspace import Project, State, Workspace


@dataclass(frozen=True)
class Planned:
    fingerprint: Fingerprint
    plans: dict[str, Plan]
    recommended: str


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

    def plan(
        self,
        recipes: Sequence[Recipe],
        seconds: float,
        further_cases: int = 0,
        *,
        may_add: bool = False,
    ) -> Planned:
        """Makes the plans, prepares their cases and stores both. It ``may_add`` a cascade."""
        fingerprint, project = self.fingerprint, self.workspace.project(self.data.name)
        plans = [self._plan_one(recipe, seconds, further_cases) for recipe in recipes]
        unet = next((plan for plan in plans if plan.name.startswith("3d_unet")), None)
        if may_add and unet and needs_cascade(unet, self._request(recipes[0], seconds, 0).anatomy):
            plans.append(self._plan_one(load_recipe(CASCADE_RECIPE), seconds, further_cases))
        if self.meter.disturbed:
            log.warning(
                "other programs were using the processor while it was measured. If they will not "
                "run during training, plan again without them: the budget will then buy more."
            )
        cache = CaseCache(project.prepared, self.data, fingerprint)
        cache.fill(
            [*plans, *(plan.coarse for plan in plans if plan.coarse)],
            {case.name for case in fingerprint.cases},
            cases_at_once(self.data.cases),
        )
        fingerprint.save(project.fingerprint_file)
        _save_plans(project, plans)
        place, why = recommend(fingerprint, recipes)
        best = plans[place].name
        State(dataset=project.name, recommended=best).save(self.workspace.state_file)
        log.info(f"\nWrote {len(plans)} plan(s) to {project.plan_file(best).parent}")
        if len(plans) > 1:
            log.info(f"Recommended: {best}, because {why}.")
        return Planned(fingerprint, {plan.name: plan for plan in plans}, best)

    def _request(self, recipe: Recipe, seconds: float, further_cases: int) -> Request:
        memory, seed = self.options.memory_gb, self.options.seed
        return Request(
            self.fingerprint,
            recipe,
            self.hardware,
            seconds,
            self.channels,
            memory,
            seed,
            further_cases,
        )

    def _fitted(self, request: Request) -> Plan:
        draft = draft_plan(request)
        return fit_budget(draft, request, self.meter.timing(draft))

    def _tuned(self, request: Request, source: Member) -> Plan:
        """The weights that it starts from are copied into the workspace."""
        channels = channels_like(source.plan, self.fingerprint, self.channels)
        numbers, like = (
            [c.number for c in channels],
            source.plan.changed(channels=channels, coarse=None),
        )
        plan = self._fitted(replace(request, channels=numbers, pretrained=like))
        content, name = source.weights(source.folds[0])
        weights = transferred(
            model_from(source.plan, content, name).state_dict(), source.plan, plan
        )
        place = (
            f"pretrained/{source.first_digest}-{text_digest(plan.targets, plan.seed)}.safetensors"
        )
        save_tensors(self.workspace.project(self.data.name).path / place, weights)
        kept = dict.fromkeys(
            ("spacing", "patch_size", "topology", "width"),
            f"as in {source.plan.name} of {source.plan.dataset}",
        )
        if source.plan.dataset == plan.dataset or source.plan.data_digest == plan.data_digest:
            if self.fingerprint.held_out:
                raise InputError(
                    f"the model was trained on {plan.dataset}, and may have seen the held-out "
                    "patients. Give --holdout none, or train from scratch."
                )
            kept["folds"] = "the model was trained on this data set, so no fold could validate it"
            plan = plan.changed(folds=())
        return plan.changed(starts_from=place, reasons=plan.reasons | kept)

    def _plan_one(self, recipe: Recipe, seconds: float, further_cases: int) -> Plan:
        request = self._request(recipe, seconds, further_cases)
        if self.options.pretrained:
            plan = self._tuned(request, self.options.pretrained)
        elif recipe.coarse_share:
            plan = cascade_of(*map(self._fitted, stage_requests(request)))
        else:
            plan = self._fitted(request)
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
    pretrained: str | Path | None = None,
    channels: Sequence[str] = (),
    holdout: str | None = None,
    incomplete: Sequence[str] | None = None,
    memory_gb: float | None = None,
    seed: int = 0,
    remeasure: bool = False,
    workspace: str | Path | None = None,
) -> Planned:
    """Checks, fingerprints, plans and preprocesses a data set.

    ``budget`` is the time of one fold: seconds, or text such as ``"5m"``. ``planners`` are recipe
    names or TOML files, and ``channels`` the names of those to use. ``holdout`` sets test patients
    aside: ``"20%"``, centres, or ``"none"``; left out, it stays as it was last planned.
    ``incomplete`` names the targets, or ``"all"`` or ``"none"``, that were not contoured wherever a
    label lacks them; it stays likewise. ``pretrained`` is a model to fine-tune.
    ``memory_gb`` caps the memory taken on the device.
    """
    space = Workspace.at(workspace)
    seconds = None if budget is None else parse_budget(budget)
    options = Options.of(
        planners, channels, holdout, device, memory_gb, seed, incomplete, pretrained
    )
    survey = survey_dataset(locate(dataset, space), options, space, remeasure=remeasure)
    if seconds is None:
        seconds, why = default_budget(survey.fingerprint, survey.hardware)
        log.info(f"No --budget given, so {format_duration(seconds)} a fold: {why}.")
    planned = survey.plan(options.recipes, seconds, may_add=not planners and not pretrained)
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
    channels = channel_numbers(data, options.channels)
    holdout, drawn, earlier = options.holdout or "", [], _earlier_fingerprint(project)
    # Test patients stay out of training until the user asks for others.
    if earlier and options.holdout in (None, earlier.holdout):
        holdout, drawn = earlier.holdout, [case.name for case in earlier.held_out]
    log.info(f"Checking {data.folder}")
    kept = [t.name for t in data.targets if earlier and t.name in earlier.incomplete]
    incomplete = kept if options.incomplete is None else target_names(data, options.incomplete)
    fingerprint = take_fingerprint(data, holdout, drawn, incomplete)
    log.info(aligned(fingerprint_rows(fingerprint)))
    if lacking := [t.name for t in fingerprint.target_summaries if 0 < t.frequency < 1]:
        log.info(
            f"Cases without {some(lacking)} are taken to be free of it. If it was only not "
            "contoured there, plan again with --incomplete."
        )
    meter = Meter(options.device, afresh=remeasure)
    return Survey(workspace, options, data, fingerprint, channels, meter, meter.hardware())


def _earlier_fingerprint(project: Project) -> Fingerprint | None:
    try:
        return Fingerprint.load(project.fingerprint_file)
    except NewerFormatError:
        raise
    except (InputError, FileNotFoundError):  # Planning again is how a damaged one is mended.
        return None


def _save_plans(project: Project, plans: Sequence[Plan]) -> None:
    for plan in plans:
        if kept := project.save_plan(plan):
            log.info(f"The earlier plan for {plan.name} is kept as {kept}")
