"""Planning, as pure functions of the fingerprint, a recipe and what was measured of the device."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod

import numpy as np

from autogtv.documents import validate
from autogtv.durations import format_duration
from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.geometry import as_xyz
from autogtv.hardware import Hardware
from autogtv.machine import GB
from autogtv.plan import Estimate, Loss, Plan
from autogtv.planning.anatomy import Anatomy, measure_anatomy
from autogtv.planning.folds import plan_folds
from autogtv.planning.normalisation import plan_channel
from autogtv.planning.ranges import training_ranges
from autogtv.planning.recipes import SET_BY_RECIPE, Recipe, given
from autogtv.planning.region import region_reason
from autogtv.planning.sides import sided_targets
from autogtv.planning.sizing import STEP_IN_FORWARD_PASSES, USABLE_MEMORY_SHARE, Size, Sizer
from autogtv.planning.variation import Exposure, plan_augmentation, plan_optimizer
from autogtv.preprocessing.body import body_channel

MIN_STEPS = 10
MAX_VALIDATIONS = 100
BYTES_PER_SCAN_VOXEL = 12
BYTES_PER_WORKING_VALUE = 4
# Targets are kept in boxes, which together seldom fill more than a few scans.
MAX_MAPS_IN_MEMORY = 4
CUDA_CONTEXT_GB = 1.0
# Compiling takes about 90 s and saves a fifth of each step. It must repay itself twice.
COMPILE_FROM_SECONDS = 15 * 60


@dataclass(frozen=True)
class Request:
    """``channels`` are numbers in the data set. ``memory_gb`` caps the device's memory.

    ``further_cases`` are contoured by each fold, within its budget, besides its validation cases.
    With ``pretrained``, its network and channels are kept.
    """

    fingerprint: Fingerprint
    recipe: Recipe
    hardware: Hardware
    budget_seconds: float
    channels: Sequence[int]
    memory_gb: float | None = None
    seed: int = 0
    further_cases: int = 0
    pretrained: Plan | None = None

    @property
    def fixed_steps(self) -> bool:
        return bool(self.recipe.steps or self.recipe.epochs)

    @property
    def anatomy(self) -> Anatomy:
        units = [self.fingerprint.channels[number].units for number in self.channels]
        return measure_anatomy(self.fingerprint, self.channels[body_channel(units)])


def draft_plan(request: Request) -> Plan:
    """A whole plan, with its steps estimated from arithmetic. ``fit_budget`` settles them."""
    fingerprint, recipe, hardware = request.fingerprint, request.recipe, request.hardware
    anatomy, targets = request.anatomy, fingerprint.targets
    planned = [plan_channel(fingerprint.channels[n], n, recipe) for n in request.channels]
    if source := request.pretrained:
        planned = [(channel, "as in the model that it starts from") for channel in source.channels]
    channels = [channel for channel, _ in planned]
    planes = len(channels) + len(targets) + bool(fingerprint.ignore)

    inputs = sum(len(channel.windows) for channel in channels)

    def scans_gb(spacing: Sequence[float]) -> float:
        """Main memory for one scan on its own grid and on the network's."""
        maps = len(channels) + min(len(targets), MAX_MAPS_IN_MEMORY) + 2
        working = prod(anatomy.largest_body / spacing + 2) * maps * BYTES_PER_WORKING_VALUE
        return float(working + anatomy.largest_scan_voxels * BYTES_PER_SCAN_VOXEL) / GB

    memory = min(request.memory_gb or np.inf, USABLE_MEMORY_SHARE * hardware.memory_gb)
    memory -= hardware.idle_memory_gb if hardware.is_cpu else CUDA_CONTEXT_GB
    sizer = Sizer(
        anatomy,
        recipe,
        hardware,
        inputs,
        len(targets),
        planes,
        memory,
        source.network if source else None,
    )
    size = sizer.fit(request.budget_seconds)
    if hardware.is_cpu and size.memory_gb + scans_gb(size.spacing) > memory:
        if scans_gb(size.spacing) >= memory:
            needed = hardware.idle_memory_gb + scans_gb(size.spacing)
            raise InputError(
                f"reading the largest scan takes {needed:.1f} GB. Give a higher --memory, or use "
                "a machine with more."
            )
        sizer = replace(sizer, memory_gb=memory - scans_gb(size.spacing))
        size = sizer.fit(request.budget_seconds)

    voxels = size.batch * prod(size.patch)
    step_seconds = STEP_IN_FORWARD_PASSES * size.cost.flops * voxels / hardware.flops
    folds, why_folds = plan_folds(fingerprint, recipe.folds)
    epoch = ceil(np.mean([len(f.train) for f in folds] or len(fingerprint.cases)) / size.batch)
    steps = recipe.steps or (recipe.epochs or 0) * epoch
    steps = steps or max(MIN_STEPS, int(request.budget_seconds / step_seconds))
    patches_a_case = 1 if sizer.slice_axis is None else max(anatomy.target_extent / size.spacing)
    passes = steps * size.batch / patches_a_case / len(fingerprint.cases)
    sightings = steps * voxels / (len(fingerprint.cases) * prod(anatomy.body / anatomy.spacing))
    exposure = Exposure(passes, sightings, np.multiply(size.patch, size.spacing) / anatomy.body)
    sided = sided_targets(fingerprint)
    augmentation, reasons = plan_augmentation(fingerprint, size.spacing, exposure, sided)
    reasons["folds"] = why_folds
    reasons["region"] = region_reason(anatomy.region)
    if given(recipe.augmentation):
        reasons["augmentation"] = SET_BY_RECIPE
    if "mirror_axes" in given(recipe.augmentation):
        reasons["mirroring"] = SET_BY_RECIPE
    reasons |= _size_reasons(sizer, size, request.budget_seconds)
    reasons |= {f"channel {channel.number}": reason for channel, reason in planned}
    reasons["precision"] = (
        f"measured {hardware.speed_up:.1f} times faster than float32 on {hardware.name}"
        if hardware.precision != "float32"
        else f"16-bit arithmetic gains nothing on {hardware.name}"
    )
    estimate = Estimate(
        budget_seconds=request.budget_seconds,
        step_seconds=step_seconds,
        memory_cap_gb=request.memory_gb or 0,
        memory_gb=round(hardware.idle_memory_gb + scans_gb(size.spacing) + size.memory_gb, 2),
        device_memory_gb=0 if hardware.is_cpu else round(size.memory_gb + CUDA_CONTEXT_GB, 2),
    )
    optimizer, reasons["weight_decay"] = plan_optimizer(recipe, sightings, steps)
    subset = len(channels) < len(fingerprint.channels)
    suffix = ["".join(filter(str.isalnum, channel.name)) for channel in channels] * subset
    places = {case.name: number for number, case in enumerate(fingerprint.cases)}
    content = {
        "name": "_".join([recipe.name, *suffix]),
        "dataset": fingerprint.name,
        "parameters": size.cost.parameters,
        "spacing": size.spacing,
        "patch_size": size.patch,
        "batch_size": size.batch,
        "steps": steps,
        "seed": request.seed,
        "device": hardware.device,
        "precision": hardware.precision,
        "compiled": hardware.device.startswith("cuda")
        and max(request.budget_seconds, steps * step_seconds) >= COMPILE_FROM_SECONDS,
        "estimate": estimate,
        "reasons": reasons,
        "channels": channels,
        "channel_count": len(fingerprint.channels),
        "grid_channel": Counter(c.grid_channel for c in fingerprint.cases).most_common(1)[0][0],
        "body_margin_mm": anatomy.body_margin,
        "region": anatomy.region,
        "targets": targets,
        "ignore": fingerprint.ignore,
        "sided_targets": sided,
        "network": size.network,
        "target_share": recipe.target_share,
        "augmentation": augmentation.changed(**given(recipe.augmentation)),
        "optimizer": optimizer,
        "loss": Loss(absent_smoothing=0.01).changed(**given(recipe.loss)),
        "inference": recipe.inference,
        "keep_best_every": max(epoch, steps // MAX_VALIDATIONS) if recipe.keep_best else None,
        "ranges": training_ranges(fingerprint),
        "data_digest": fingerprint.data_digest,
        "folds": [
            {side: [places[name] for name in names] for side, names in fold} for fold in folds
        ],
    }
    return validate(Plan, content, f"the plan for {recipe.name}")


def _size_reasons(sizer: Sizer, size: Size, budget_seconds: float) -> dict[str, str]:
    anatomy, recipe = sizer.anatomy, sizer.recipe
    means = f"{format_duration(budget_seconds)} on {sizer.hardware.name}"
    across = anatomy.small_target_width / np.array(size.spacing)[sizer.seen].max()
    spacing = "as fine as the scans"
    if not np.allclose(size.spacing, anatomy.spacing, atol=1e-3):
        spacing = (
            f"coarser than the scans' {as_xyz(anatomy.spacing, '.1f')} mm, to suit {means}; "
            f"small targets are still {across:.0f} voxels wide"
        )
    view = np.multiply(size.patch, size.spacing)[sizer.seen]
    patch = (
        f"sees {as_xyz(view, '.0f')} mm; three in four targets fit in "
        f"{as_xyz(anatomy.target_extent[sizer.seen], '.0f')} mm"
    )
    sizes = len(recipe.network.sizes)
    return {
        "spacing": SET_BY_RECIPE if recipe.spacing else spacing,
        "patch_size": SET_BY_RECIPE if recipe.patch_size else patch,
        "batch_size": SET_BY_RECIPE
        if recipe.batch_size
        else "what time and memory leave after the patch",
        "topology": SET_BY_RECIPE
        if recipe.network.sizes[size.rank].stride
        else "axes of like spacing are halved while they have 8 voxels or more",
        "width": f"size {size.rank + 1} of {sizes}: the widest that leaves enough steps in {means}"
        if sizes > 1
        else SET_BY_RECIPE,
    }
