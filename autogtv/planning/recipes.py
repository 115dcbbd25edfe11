"""Recipes: what is asked of a plan. The rules decide whatever a recipe leaves open."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, model_validator

from autogtv.documents import Record, validate
from autogtv.errors import InputError
from autogtv.limits import MAX_LEVELS, MAX_RECIPE_BYTES, read_limited
from autogtv.plan import (
    Augmentation,
    ConfigurationName,
    Inference,
    Layers,
    Loss,
    Modality,
    Optimizer,
    Share,
    Sizes,
    Spacing,
    Width,
    Window,
    configuration_name,
)

DEFAULT_RECIPES = ("3d_dense", "3d_unet", "2d_ddnn")
SET_BY_RECIPE = "set by the recipe"


class NetworkSize(Record):
    """Width and layers of each level, finest first. A small patch uses only the first levels.

    With ``stride``, all levels are used, each that much coarser than the one before.
    """

    widths: tuple[Width, ...] = Field(min_length=2, max_length=MAX_LEVELS)
    layers: tuple[Layers, ...]
    stride: Sizes | None = None
    kernels: tuple[Literal[1, 3, 5, 7], ...] | None = None

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if not len(self.widths) == len(self.layers) == len(self.kernels or self.widths):
            raise ValueError("widths, layers and kernels need one entry for each level")
        if self.kernels and not self.stride:
            raise ValueError("kernels can be set only together with stride")
        return self


class NetworkRecipe(Record):
    """``sizes`` run from the smallest to the full one; the budget picks among them."""

    family: str
    dimensions: Literal[2, 3] = 3
    sizes: tuple[NetworkSize, ...] = Field(min_length=1)
    options: dict[str, JsonValue] = {}


class Recipe(Record):
    """Of ``augmentation`` and the tables after it, only the keys that are given count."""

    name: ConfigurationName
    network: NetworkRecipe
    spacing: Spacing | Literal["scans"] | None = None
    view: Literal["target", "body"] = "target"
    coarse_share: float = Field(0.0, ge=0, lt=1)
    patch_size: Sizes | None = None
    batch_size: PositiveInt | None = None
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    keep_best: bool = False
    folds: int = Field(5, ge=2)
    target_share: Share = 0.5
    windows: dict[Modality, Annotated[tuple[Window, ...], Field(min_length=1)]] = {}
    augmentation: Augmentation = Augmentation()
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    inference: Inference = Inference()

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        return self


def given(table: Record) -> dict[str, Any]:
    return {key: getattr(table, key) for key in table.model_fields_set}


def shipped_recipes() -> list[str]:
    names = (entry.name for entry in files("autogtv.planners").iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def load_recipe(wanted: str | Path) -> Recipe:
    """A shipped recipe by name, or a TOML file. The configuration is named after the file."""
    settings = _read(wanted)
    settings.setdefault("name", configuration_name(Path(wanted).stem))
    return validate(Recipe, settings, wanted)


def _read(wanted: str | Path) -> dict[str, Any]:
    path = Path(wanted)
    if str(wanted) in shipped_recipes():
        content = files("autogtv.planners").joinpath(f"{wanted}.toml").read_bytes()
    elif path.is_file():
        content = read_limited(path, MAX_RECIPE_BYTES)
    else:
        raise InputError(
            f"there is no planner {str(wanted)!r}. Give a TOML file, or one of "
            f"{', '.join(shipped_recipes())}."
        )
    try:
        settings = tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{wanted} is not valid TOML in UTF-8: {error}.") from error
    base = settings.pop("based_on", None)
    if base is None:
        return settings
    if base not in shipped_recipes():
        raise InputError(f"{wanted}: based_on must be one of {', '.join(shipped_recipes())}.")
    merged = _read(base)
    if {"steps", "epochs"} & set(settings):
        merged = {key: value for key, value in merged.items() if key not in ("steps", "epochs")}
    for key, value in settings.items():
        by_key = key != "network" and isinstance(value, dict) and key in merged
        merged[key] = merged[key] | value if by_key else value
    return merged
