"""The plan: all that training and prediction need to know. Triples are in order z, y, x."""

import re
from math import prod
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from autogtv.documents import Document, Record
from autogtv.files import text_digest
from autogtv.geometry import AXES, Ints, ints
from autogtv.limits import MAX_BATCH_VOXELS, MAX_KERNEL, MAX_LAYERS, MAX_LEVELS, MAX_WIDTH
from autogtv.targets import Target

AIR_HU = -1000.0

Member = TypeVar("Member")
Axis = Literal["z", "y", "x"]
Sizes = tuple[PositiveInt, PositiveInt, PositiveInt]
Spacing = tuple[PositiveFloat, PositiveFloat, PositiveFloat]
Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Layers = Annotated[int, Field(ge=1, le=MAX_LAYERS)]
Span = Annotated[int, Field(ge=1, le=MAX_KERNEL)]
Share = Annotated[float, Field(ge=0, le=1)]
Degrees = Annotated[float, Field(ge=0, le=180)]
ConfigurationName = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=100)]
Modality = Literal["CT", "PET", "MR", "other"]
Units = Literal["HU", "HU+1024", "SUV", "arbitrary"]
Landmark = Literal["head", "lungs"]
Precision = Literal["float32", "bfloat16", "float16"]


def configuration_name(file_stem: str) -> str:
    return "_".join(re.findall(r"\w[\w.+-]*", file_stem))[:100] or "plan"


def axis_numbers(axes: tuple[Axis, ...]) -> list[int]:
    return sorted({AXES.index(axis) for axis in axes})


class Window(Record):
    """One input of the network: ``low`` to ``high`` of a channel, scaled to 0 to 1."""

    low: float
    high: float
    curve: Literal["clip", "linear", "log"] = "clip"

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.high <= self.low:
            raise ValueError("a window's high must be above its low")
        return self


class Channel(Record):
    """An image that the model needs. ``number`` is the one in ``CASE_0001.nii.gz``."""

    name: str
    number: int = Field(ge=0)
    modality: Modality
    units: Units
    z_score: bool
    may_be_blank: bool = False
    windows: tuple[Window, ...] = Field(min_length=1)

    @property
    def background(self) -> float:
        """The prepared value of a place that the scan does not reach."""
        return AIR_HU if self.units == "HU" and not self.z_score else 0.0


class Level(Record):
    """One resolution of a network. ``stride`` leads down to it from the level above."""

    width: Width
    layers: Layers
    kernel: tuple[Span, Span, Span]
    stride: tuple[Span, Span, Span]


class NetworkSpec(Record):
    """``slice_axis`` is set for a 2D network, which sees one slice across it at a time."""

    family: str
    slice_axis: Axis | None = None
    levels: tuple[Level, ...] = Field(min_length=2, max_length=MAX_LEVELS)
    options: dict[str, JsonValue] = {}

    @property
    def total_stride(self) -> Ints:
        return ints(prod(level.stride[axis] for level in self.levels) for axis in range(3))

    @model_validator(mode="after")
    def _builds(self) -> Self:
        if self.levels[0].stride != (1, 1, 1):
            raise ValueError("the first level's stride must be [1, 1, 1]")
        if any(size % 2 == 0 for level in self.levels for size in level.kernel):
            raise ValueError("kernel sizes must be odd")
        return self


class Augmentation(Record):
    """Ranges of the random changes. Rotations are about z, y and x, in millimetre space."""

    mirror_axes: tuple[Axis, ...] = ()
    quarter_turns: bool = False
    warp_share: Share = 0.0
    rotation_degrees: tuple[Degrees, Degrees, Degrees] = (0.0, 0.0, 0.0)
    zoom: float = Field(1.0, ge=1, le=2)
    cut_share: Share = 0.0
    intensity: Share = 0.0


class Optimizer(Record):
    name: Literal["muon", "adam", "sgd"] = "muon"
    learning_rate: PositiveFloat = 0.02
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(0.0, ge=0)
    schedule: Literal["linear", "constant"] = "linear"
    frozen_norm_share: Share = 0.0


class Loss(Record):
    """``absent_smoothing`` is a share of the batch's voxels; see ``soft_dice``."""

    absent_smoothing: Share = 0.0
    dice: float = Field(1.0, ge=0)
    cross_entropy: float = Field(1.0, ge=0)

    @model_validator(mode="after")
    def _has_a_term(self) -> Self:
        if self.dice == self.cross_entropy == 0:
            raise ValueError("dice and cross_entropy cannot both be 0")
        return self


class Inference(Record):
    tile_step: float = Field(0.5, ge=0.1, le=1)
    mirror_axes: tuple[Axis, ...] = ()


class Fold(Record, Generic[Member]):
    """By name in a data set. A plan, which people pass around, has the cases' numbers instead."""

    train: tuple[Member, ...] = Field(min_length=1)
    val: tuple[Member, ...]

    @model_validator(mode="after")
    def _sides_differ(self) -> Self:
        if both := sorted(map(str, set(self.train) & set(self.val))):
            raise ValueError(f"{', '.join(both)} is in both train and val")
        return self


class Estimate(Record):
    """What one fold is expected to take. ``memory_gb`` is the main memory of the process."""

    budget_seconds: float = 0.0
    fold_seconds: float = 0.0
    step_seconds: float = 0.0
    memory_gb: float = 0.0
    device_memory_gb: float = 0.0
    memory_cap_gb: float = 0.0


class Ranges(Record):
    """The least and the most in the training cases: by target name, and by channel number."""

    volume_mm3: dict[str, tuple[float, float]] = {}
    frequency: dict[str, float] = {}
    spacing: dict[int, tuple[Spacing, Spacing]] = {}
    typical_value: dict[int, tuple[float, float]] = {}


class Plan(Document):
    name: ConfigurationName
    dataset: str = Field(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")
    parameters: int = 0
    axes: Literal["zyx"] = "zyx"
    spacing: Spacing
    patch_size: Sizes
    batch_size: PositiveInt
    steps: PositiveInt
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = "cpu"
    precision: Precision = "float32"
    compiled: bool = False
    estimate: Estimate = Estimate()
    reasons: dict[str, str] = {}
    channels: tuple[Channel, ...] = Field(min_length=1)
    channel_count: PositiveInt = 1
    grid_channel: int = Field(0, ge=0)
    body_margin_mm: float = Field(0.0, ge=0)
    region: dict[Landmark, tuple[float, float]] = {}
    targets: tuple[Target, ...] = Field(min_length=1)
    ignore: Target | None = None
    sided_targets: tuple[str, ...] = ()
    network: NetworkSpec
    target_share: Share = 0.5
    augmentation: Augmentation = Augmentation()
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    inference: Inference = Inference()
    keep_best_every: PositiveInt | None = None
    starts_from: str = Field("", pattern=r"^((models|pretrained)/\w[\w.+-]*)?$")
    coarse: "Plan | None" = None
    ranges: Ranges = Ranges()
    data_digest: str = ""
    folds: tuple[Fold[NonNegativeInt], ...] = ()

    @property
    def is_fine_tuned(self) -> bool:
        return self.starts_from.startswith("pretrained/")

    @property
    def is_extension(self) -> bool:
        return self.starts_from.startswith("models/")

    @property
    def digest(self) -> str:
        """Differs between two plans that would train different models."""
        notes = {"parameters", "device", "estimate", "reasons", "inference", "ranges"}
        # Without defaults, so that a setting added later leaves the digest of a stored plan alone.
        own = self.model_dump_json(exclude=notes | {"coarse"}, exclude_defaults=True)
        return text_digest(own, *([self.coarse.digest] if self.coarse else []))[:8]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        stride = self.network.total_stride
        if any(size % step for size, step in zip(self.patch_size, stride, strict=True)):
            raise ValueError(f"patch_size must be a multiple of {list(stride)} for this network")
        if self.batch_size * prod(self.patch_size) > MAX_BATCH_VOXELS:
            raise ValueError(f"a batch is over the limit of {MAX_BATCH_VOXELS:,} voxels")
        if self.batch_size * prod(self.patch_size) == prod(stride):
            raise ValueError("the deepest level has one voxel: raise patch_size or batch_size")
        if any(low >= high for low, high in self.region.values()):
            raise ValueError("a region runs from low to high, in mm above its landmark")
        stage = self.coarse
        if stage and (
            stage.coarse or (stage.channels, stage.targets) != (self.channels, self.targets)
        ):
            raise ValueError(
                "the coarse stage needs the same channels and targets, and no further one"
            )
        across = self.network.slice_axis
        if across and self.patch_size[AXES.index(across)] != 1:
            raise ValueError(f"patch_size must be 1 along {across} for a 2D network")
        if self.sided_targets and "x" in self.augmentation.mirror_axes + self.inference.mirror_axes:
            raise ValueError(
                f"mirroring along x would swap the sides of {', '.join(self.sided_targets)}"
            )
        if not set(self.inference.mirror_axes) <= set(self.augmentation.mirror_axes):
            raise ValueError("inference.mirror_axes may hold only axes of augmentation.mirror_axes")
        return self
