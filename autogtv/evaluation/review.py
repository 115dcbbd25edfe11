"""What a reviewer should know of one contour, with no reference to compare it to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autogtv.documents import Document, Record
from autogtv.geometry import Box, Grid, Volume, as_xyz
from autogtv.plan import Channel, Plan, Ranges
from autogtv.preprocessing.body import body_channel, find_body
from autogtv.preprocessing.checks import covered_share
from autogtv.preprocessing.components import find_components
from autogtv.preprocessing.units import typical_value, value_sample

USUALLY_PRESENT = 0.9
# How far past the training cases a value must lie to be flagged.
VOLUME_FACTOR = 1.25
SPACING_FACTOR = 1.25
SUV_FACTOR = 1.5
HU_MARGIN = 50.0
MIN_COVERED_SHARE = 0.7
MAX_DISAGREEMENT = 0.15

Kind = Literal[
    "nothing_found",
    "volume",
    "spacing",
    "intensity",
    "edge",
    "coverage",
    "disagreement",
    "removed",
    "region",
    "registration",
]


class Flag(Record):
    kind: Kind
    message: str


class TargetReview(Record):
    """``disagreement`` is 1 less the Dice between folds. None with one fold, or nothing found."""

    volume_cm3: float
    components: int
    disagreement: float | None


class Review(Document):
    """``disagreement`` is the mean over the targets."""

    case: str
    model: str
    targets: dict[str, TargetReview]
    disagreement: float | None
    flags: tuple[Flag, ...]


@dataclass(frozen=True)
class Evidence:
    """A contour, what it was made from and how. Mappings are by target name."""

    labels: Volume
    channels: Sequence[Channel]
    volumes: Sequence[Volume]
    disagreement: Mapping[str, float]
    removed: Mapping[str, int]
    unsearched_mm: float = 0.0


def review_contour(case: str, model: str, plan: Plan, evidence: Evidence) -> Review:
    ranges = plan.ranges
    box = Box.around(evidence.labels.array)
    found = evidence.labels.crop(box or Box.of_shape((1, 1, 1)))
    targets: dict[str, TargetReview] = {}
    flags: list[Flag] = []
    for target in plan.targets:
        _, sizes = find_components(target.mask(found.array))
        targets[target.name] = TargetReview(
            volume_cm3=round(sizes.sum() * found.grid.voxel_volume / 1000, 3),
            components=len(sizes),
            disagreement=evidence.disagreement.get(target.name),
        )
        flags += _target_flags(target.name, targets[target.name], ranges, any_found=bool(box))
    for channel, volume in zip(evidence.channels, evidence.volumes, strict=True):
        flags += _channel_flags(channel, volume, ranges)
        if box and _reaches_edge(found.grid, volume.grid):
            flags.append(
                Flag(kind="edge", message=f"the contour reaches the edge of {channel.name}")
            )
    flags += _coverage_flags(evidence)
    flags += [
        Flag(kind="removed", message=f"{count} speck(s) of {name} were removed")
        for name, count in evidence.removed.items()
    ]
    if evidence.unsearched_mm:
        message = (
            f"{evidence.unsearched_mm:.0f} mm of the body's length were not searched, as no "
            "training case has a target there; --whole-scan searches all"
        )
        flags.append(Flag(kind="region", message=message))
    scores = list(evidence.disagreement.values())
    overall = round(float(np.mean(scores)), 4) if scores else None
    return Review(case=case, model=model, targets=targets, disagreement=overall, flags=tuple(flags))


def _target_flags(
    name: str, target: TargetReview, ranges: Ranges, *, any_found: bool
) -> Iterator[Flag]:
    frequency = ranges.frequency.get(name, 0.0)
    low, high = (volume / 1000 for volume in ranges.volume_mm3.get(name, (0, np.inf)))
    if not target.components:
        if frequency >= USUALLY_PRESENT or not any_found:
            message = f"no {name} was found; {frequency:.0%} of training cases have one"
            yield Flag(kind="nothing_found", message=message)
    elif not low / VOLUME_FACTOR <= target.volume_cm3 <= high * VOLUME_FACTOR:
        message = f"{name} has {target.volume_cm3:.1f} cm3; in training {low:.1f} to {high:.1f}"
        yield Flag(kind="volume", message=message)
    if (target.disagreement or 0) > MAX_DISAGREEMENT:
        message = (
            f"the folds disagree on {name}: Dice {1 - (target.disagreement or 0):.2f} between them"
        )
        yield Flag(kind="disagreement", message=message)


def _channel_flags(channel: Channel, volume: Volume, ranges: Ranges) -> Iterator[Flag]:
    spacing = np.array(volume.grid.axial().spacing)
    finest, coarsest = ranges.spacing.get(channel.number, (spacing, spacing))
    if (spacing * SPACING_FACTOR < finest).any() or (spacing / SPACING_FACTOR > coarsest).any():
        message = (
            f"{channel.name} has voxels of {as_xyz(spacing, '.1f')} mm; in training "
            f"{as_xyz(finest, '.1f')} to {as_xyz(coarsest, '.1f')}"
        )
        yield Flag(kind="spacing", message=message)
    if channel.number in ranges.typical_value and not channel.z_score:
        low, high = ranges.typical_value[channel.number]
        value = typical_value(value_sample(volume.array), channel.units)
        usual = low / SUV_FACTOR <= value <= high * SUV_FACTOR
        if channel.units == "HU":
            usual = low - HU_MARGIN <= value <= high + HU_MARGIN
        if not usual:
            span = f"{low:.3g} to {high:.3g}"
            message = f"tissue in {channel.name} is typically {value:.3g}; in training {span}"
            yield Flag(kind="intensity", message=message)


def _reaches_edge(contour: Grid, image: Grid) -> bool:
    corners, shape = image.to_index(contour.corners), np.array(image.shape)
    at_edge = (corners.min(axis=0) < 0) | (corners.max(axis=0) > shape - 1)
    return bool((at_edge & (shape > 1)).any())


def _coverage_flags(evidence: Evidence) -> Iterator[Flag]:
    """The body as the outline channel shows it, and as the channel that is contoured on does."""
    pairs = list(zip(evidence.channels, evidence.volumes, strict=True))
    outline = body_channel([channel.units for channel in evidence.channels])
    bodies = [
        find_body(volume, channel.units).grid
        for index, (channel, volume) in enumerate(pairs)
        if len(pairs) > 1 and (index == outline or volume.grid == evidence.labels.grid)
    ]
    for channel, volume in pairs:
        share = min((covered_share(body, volume.grid) for body in bodies), default=1.0)
        if share < MIN_COVERED_SHARE:
            message = f"{channel.name} covers only {share:.0%} of the scanned body"
            yield Flag(kind="coverage", message=message)
