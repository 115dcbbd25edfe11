"""What the user asks of planning."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from autogtv.devices import resolve_device
from autogtv.errors import InputError
from autogtv.io.datasets import Dataset, some
from autogtv.planning.recipes import DEFAULT_RECIPES, Recipe, load_recipe
from autogtv.planning.tuning import tuning_recipe
from autogtv.preprocessing.units import modality_from_name
from autogtv.stored_models import Member
from autogtv.workflows.arguments import as_words
from autogtv.workflows.models import pretrained_member


@dataclass(frozen=True)
class Options:
    """What the user asked of planning, checked before any image is read."""

    recipes: list[Recipe]
    channels: Sequence[str]
    holdout: str | None
    device: torch.device
    memory_gb: float | None
    seed: int
    incomplete: Sequence[str] | None
    pretrained: Member | None

    @classmethod
    def of(
        cls,
        planners: Sequence[str | Path],
        channels: Sequence[str],
        holdout: str | None,
        device: str | None,
        memory_gb: float | None,
        seed: int,
        incomplete: Sequence[str] | None,
        pretrained: str | Path | None,
    ) -> "Options":
        named = [planners] if isinstance(planners, str | Path) else planners
        if named and pretrained:
            raise InputError("a pretrained model brings its own network, so give no --planner.")
        source = pretrained_member(pretrained) if pretrained else None
        recipes = (
            [tuning_recipe(source.plan)]
            if source
            else [*map(load_recipe, named or DEFAULT_RECIPES)]
        )
        if len({recipe.name for recipe in recipes}) < len(recipes):
            raise InputError("two planners have the same name. Rename one of the files.")
        if memory_gb is not None and not memory_gb > 0:
            raise InputError("--memory must be above 0 GB.")
        return cls(
            recipes, channels, holdout, resolve_device(device), memory_gb, seed, incomplete, source
        )


def target_names(dataset: Dataset, wanted: Sequence[str]) -> list[str]:
    names = [target.name for target in dataset.targets]
    typed = {word.strip().casefold() for word in as_words(wanted)}
    if unknown := typed - {"all", "none", *map(str.casefold, names)}:
        raise InputError(f"{min(unknown)!r} is not a target. Give all, none, or {some(names, 20)}.")
    return [name for name in names if typed & {"all", name.casefold()}]


def channel_numbers(dataset: Dataset, wanted: Sequence[str]) -> list[int]:
    """By name, by number, or by modality: ``PET`` finds a channel named ``SUV``."""
    names = dict(enumerate(dataset.channels))
    numbers = set()
    for word in as_words(wanted):
        word, modality = word.strip(), modality_from_name(word)
        found = [n for n, name in names.items() if word.lower() in (name.lower(), str(n))]
        if not found and modality in ("CT", "PET"):
            found = [n for n, name in names.items() if modality_from_name(name) == modality]
        if len(found) != 1:
            listed = ", ".join(f"{number} ({name})" for number, name in names.items())
            raise InputError(f"{word!r} does not name one channel of {dataset.name}: {listed}.")
        numbers.add(found[0])
    return sorted(numbers or names)
