"""dataset.json, as nnU-Net and the Medical Segmentation Decathlon write it."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, model_validator

from autogtv.documents import read_json, validate
from autogtv.targets import MAX_LABEL_VALUE, Target, are_exclusive

Value = Annotated[int, Field(ge=0, le=MAX_LABEL_VALUE)]
IGNORE = "ignore"
_KEYS = (
    "channel_names",
    "modality",
    "labels",
    "regions_class_order",
    "numTraining",
    "dataset",
    "training",
)


class ListedCase(BaseModel):
    images: list[str] = Field(min_length=1)
    label: str


class DecathlonCase(BaseModel):
    image: str
    label: str


class Description(BaseModel):
    """Other keys are free text in both formats, and are passed over."""

    channel_names: dict[NonNegativeInt, str] = Field(
        validation_alias=AliasChoices("channel_names", "modality"), min_length=1
    )
    labels: dict[str, list[Value]]
    ignored_value: Value | None = None
    notice: str = ""
    listed_as_regions: set[str] = set()
    regions_class_order: list[Value] | None = None
    case_count: int | None = Field(None, alias="numTraining")
    dataset: dict[str, ListedCase] | None = None
    training: list[DecathlonCase] | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        return validate(cls, read_json(path), path)

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(name.strip() for _, name in sorted(self.channel_names.items()))

    @property
    def targets(self) -> tuple[Target, ...]:
        """In the order in which they are written into a label file, later over earlier."""
        targets = [
            Target(name=name, values=tuple(sorted(set(values))), written_as=min(values))
            for name, values in self.labels.items()
            if any(values)
        ]
        if self.regions_class_order and any(len(target.values) > 1 for target in targets):
            pairs = zip(targets, self.regions_class_order, strict=True)
            return tuple(target.changed(written_as=value) for target, value in pairs)
        return tuple(targets if are_exclusive(targets) else _outermost_first(targets))

    @property
    def ignore(self) -> Target | None:
        value = self.ignored_value
        return Target(name=IGNORE, values=(value,), written_as=value) if value else None

    @model_validator(mode="before")
    @classmethod
    def _labels_by_name(cls, content: object) -> object:
        if isinstance(content, dict):
            spelt = {key.lower(): key for key in _KEYS}
            content = {spelt.get(key.strip().lower(), key): v for key, v in content.items()}
        if not isinstance(content, dict) or not isinstance(content.get("labels"), dict):
            return content
        pairs = list(content["labels"].items())
        if all(key.strip().isdigit() and isinstance(name, str) for key, name in pairs):
            pairs = [(name, key) for key, name in pairs]
        labels = {name.strip(): v if isinstance(v, list) else [v] for name, v in pairs}
        if len(labels) < len(pairs):
            raise ValueError("two labels have the same name")
        regions = {name.strip() for name, values in pairs if isinstance(values, list)}
        ignored = [v for name in list(labels) if name.lower() == IGNORE for v in labels.pop(name)]
        if len(ignored) > 1:
            raise ValueError("the ignore label must be one value")
        parsed = {"labels": labels, "listed_as_regions": regions}
        return {**content, **parsed, "ignored_value": next(iter(ignored), None)}

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if sorted(self.channel_names) != list(range(len(self.channel_names))):
            raise ValueError("channel_names must be numbered 0, 1, 2 and so on")
        for name, values in self.labels.items():
            if self.ignored_value in (0, *values):
                raise ValueError(f"the ignore label needs a value of its own, and {name} has it")
            if any(values) and (0 in values or name.lower() == "background"):
                raise ValueError(f"label {name!r}: the background must be 0, and only it")
        regions = [values for values in self.labels.values() if any(values)]
        if not regions:
            raise ValueError("labels names no target besides the background")
        if self.regions_class_order and len(self.regions_class_order) != len(regions):
            raise ValueError("regions_class_order needs one value for each label but background")
        _check_writable(self.targets)
        return self


def _outermost_first(targets: list[Target]) -> list[Target]:
    """Without regions_class_order, each region is written as a value that no smaller one has."""
    ordered = sorted(targets, key=lambda target: -len(target.values))
    written = []
    for place, target in enumerate(ordered):
        own = set(target.values).difference(*(inner.values for inner in ordered[place + 1 :]))
        written.append(target.changed(written_as=min(own or target.values)))
    return written


def _check_writable(targets: tuple[Target, ...]) -> None:
    """A written label file must read back as the regions that were predicted."""
    for place, target in enumerate(targets):
        if target.written_as not in target.values:
            raise ValueError(
                f"regions_class_order writes {target.name} as {target.written_as}, "
                "which is not one of its values. It must follow the order of labels"
            )
        for earlier in targets[:place]:
            if set(earlier.values) == set(target.values):
                raise ValueError(f"{earlier.name} and {target.name} have the same values")
            if set(earlier.values) < set(target.values):
                raise ValueError(
                    f"{target.name} would be written over {earlier.name}, which lies inside it. "
                    f"List {target.name} first, in labels and in regions_class_order"
                )
