"""Plans that start from trained weights: of another model, or of their own earlier run."""

from collections.abc import Sequence

from autogtv.durations import format_duration
from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.plan import Channel, Optimizer, Plan, configuration_name
from autogtv.planning.budgeting import MIN_TRAINING_SHARE
from autogtv.planning.planner import MIN_STEPS
from autogtv.planning.recipes import SET_BY_RECIPE, NetworkRecipe, NetworkSize, Recipe
from autogtv.planning.variation import LIGHT_DECAY, strongest_decay

# Of the usual rate, so that training keeps more of what the weights knew.
RATE_SHARE = 0.3


def tuning_recipe(source: Plan) -> Recipe:
    """The network has learnt its filters at one scale, so spacing and patch stay too."""
    spec = source.network
    size = NetworkSize(
        widths=[level.width for level in spec.levels],
        layers=[level.layers for level in spec.levels],
    )
    return Recipe(
        name=configuration_name(f"{source.name}_tuned"),
        network=NetworkRecipe(
            family=spec.family, dimensions=2 if spec.slice_axis else 3, sizes=[size]
        ),
        spacing=source.spacing,
        patch_size=source.patch_size,
        optimizer=Optimizer(
            name=source.optimizer.name,
            learning_rate=_rate_after(source),
            weight_decay=LIGHT_DECAY,
        ),
    )


def channels_like(source: Plan, fingerprint: Fingerprint, usable: Sequence[int]) -> list[Channel]:
    """The model's channels, in its order, with the names and numbers that they have here."""
    channels: list[Channel] = []
    for wanted in source.channels:
        free = {n: fingerprint.channels[n] for n in usable if n not in {c.number for c in channels}}
        alike = [
            n for n, c in free.items() if (c.modality, c.units) == (wanted.modality, wanted.units)
        ]
        found = [n for n in alike if free[n].name.casefold() == wanted.name.casefold()] or alike
        if len(found) != 1:
            there = ", ".join(f"{c.name} ({c.modality}, {c.units})" for c in fingerprint.channels)
            raise InputError(
                f"the model needs one channel like {wanted.name} ({wanted.modality}, "
                f"{wanted.units}), and {fingerprint.name} has {there}."
            )
        channels.append(wanted.changed(name=free[found[0]].name, number=found[0]))
    return channels


def extended(plan: Plan, model_folder: str, seconds: float) -> Plan:
    """A further run, in which each fold starts from its own weights in ``model_folder``."""
    if plan.coarse or not plan.estimate.step_seconds:
        raise InputError(f"{plan.name} is a cascade or was never timed. Plan it with more budget.")
    overhead = max(0.0, plan.estimate.fold_seconds - plan.steps * plan.estimate.step_seconds)
    training = max(seconds - overhead, MIN_TRAINING_SHARE * seconds)
    steps = max(MIN_STEPS, int(training / plan.estimate.step_seconds))
    length, decay = format_duration(seconds), plan.optimizer.weight_decay
    if plan.reasons.get("weight_decay", SET_BY_RECIPE) != SET_BY_RECIPE:
        decay = min(decay, strongest_decay(steps))
    return plan.changed(
        name=f"{plan.name}_plus{length.replace(' ', '')}",
        steps=steps,
        seed=(plan.seed + 1) % 2**32,
        starts_from=f"models/{model_folder}",
        optimizer=plan.optimizer.changed(learning_rate=_rate_after(plan), weight_decay=decay),
        estimate=plan.estimate.changed(
            budget_seconds=seconds,
            fold_seconds=round(overhead + steps * plan.estimate.step_seconds),
        ),
        reasons=plan.reasons | {"steps": f"{length} more, after those of {plan.name}"},
    )


def _rate_after(plan: Plan) -> float:
    """A plan that itself started from weights already has the lower rate."""
    return plan.optimizer.learning_rate * (1 if plan.starts_from else RATE_SHARE)
