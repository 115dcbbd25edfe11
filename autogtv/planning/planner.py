"""Planning, as pure functions of the fingerprint, a recipe and what was measured of the device."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from autogtv.documents import validate
from autogtv.durations import format_duration
from autogtv.fingerprint import Fingerprint
from autogtv.geometry import as_xyz
from autogtv.hardware import Hardware, Timing
from autogtv.machine import GB
from autogtv.plan import Estimate, Inference, Optimizer, Plan
from autogtv.planning.anatomy import Anatomy, measure_anatomy
from autogtv.planning.folds import plan_folds
from autogtv.planning.normalisation import plan_channel
from autogtv.planning.recipes import Recipe, given
from autogtv.planning.sides import sided_targets
from autogtv.planning.sizing import STEP_IN_FORWARD_PASSES, USABLE_MEMORY_SHARE, Size, Sizer
from autogtv.planning.variation import plan_augmentation
from autogtv.preprocessing.body import body_channel

START_SECONDS = 4.0
FILE_SECONDS_PER_VOXEL = 3e-8
MAX_OVERHEAD_SHARE = 0.5
MIRROR_BUDGET_SHARE = 0.05
MIN_STEPS = 10
BYTES_PER_SCAN_VOXEL = 12
BYTES_PER_WORKING_VALUE = 4
CUDA_CONTEXT_GB = 1.0

SET_BY_RECIPE = "set by the recipe"


@dataclass(frozen=True)
class Request:
    """``channels`` are numbers in the data set. ``memory_gb`` caps the device's memory."""

    fingerprint: Fingerprint
    recipe: Recipe
    hardware: Hardware
    budget_seconds: float
    channels: Sequence[int]
    memory_gb: float | None = None
    seed: int = 0

    @property
    def anatomy(self) -> Anatomy:
        units = [self.fingerprint.channels[number].units for number in self.channels]
        return measure_anatomy(self.fingerprint, self.channels[body_channel(units)])


def draft_plan(request: Request) -> Plan:
    """A whole plan, with its steps estimated from arithmetic. ``fit_budget`` settles them."""
    fingerprint, recipe, hardware = request.fingerprint, request.recipe, request.hardware
    anatomy, targets = request.anatomy, fingerprint.targets
    planned = [plan_channel(fingerprint.channels[n], n, recipe) for n in request.channels]
    channels = [channel for channel, _ in planned]
    planes = len(channels) + len(targets)

    def host_memory_gb(spacing: Sequence[float]) -> float:
        working = prod(anatomy.largest_body / spacing + 2) * (planes + 2) * BYTES_PER_WORKING_VALUE
        scan = anatomy.largest_scan_voxels * BYTES_PER_SCAN_VOXEL
        return float(hardware.idle_memory_gb + (working + scan) / GB)

    memory = min(request.memory_gb or np.inf, USABLE_MEMORY_SHARE * hardware.memory_gb)
    memory -= (
        host_memory_gb(recipe.spacing or anatomy.spacing.tolist())
        if hardware.is_cpu
        else CUDA_CONTEXT_GB
    )
    inputs = sum(len(channel.windows) for channel in channels)
    sizer = Sizer(anatomy, recipe, hardware, inputs, len(targets), planes, memory)
    size = sizer.fit(request.budget_seconds)

    voxels = size.batch * prod(size.patch)
    step_seconds = STEP_IN_FORWARD_PASSES * size.cost.flops * voxels / hardware.flops
    steps = recipe.steps or max(MIN_STEPS, int(request.budget_seconds / step_seconds))
    patches_a_case = 1 if sizer.slice_axis is None else max(anatomy.target_extent / size.spacing)
    passes = steps * size.batch / patches_a_case / len(fingerprint.cases)
    sided = sided_targets(fingerprint)
    augmentation, reasons = plan_augmentation(fingerprint, size.spacing, passes, sided)
    folds, reasons["folds"] = plan_folds(fingerprint, recipe.folds)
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
        memory_gb=round(host_memory_gb(size.spacing) + size.memory_gb + 0.005, 2),
        device_memory_gb=0 if hardware.is_cpu else round(size.memory_gb + CUDA_CONTEXT_GB, 2),
    )
    optimizer = Optimizer(weight_decay=0.01, frozen_norm_share=0.2)
    subset = len(channels) < len(fingerprint.channels)
    suffix = ["".join(filter(str.isalnum, channel.name)) for channel in channels] * subset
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
        "estimate": estimate,
        "reasons": reasons,
        "channels": channels,
        "channel_count": len(fingerprint.channels),
        "grid_channel": Counter(c.grid_channel for c in fingerprint.cases).most_common(1)[0][0],
        "body_margin_mm": anatomy.body_margin,
        "targets": targets,
        "sided_targets": sided,
        "network": size.network,
        "target_share": recipe.target_share,
        "augmentation": augmentation.changed(**given(recipe.augmentation)),
        "optimizer": optimizer.changed(**given(recipe.optimizer)),
        "loss": recipe.loss,
        "inference": recipe.inference,
        "data_digest": fingerprint.data_digest,
        "folds": folds,
    }
    return validate(Plan, content, f"the plan for {recipe.name}")


def fit_budget(draft: Plan, request: Request, timing: Timing) -> Plan:
    """Sets the steps so that starting, training and validating together take the budget."""
    budget, recipe, anatomy = request.budget_seconds, request.recipe, request.anatomy
    cases = np.mean([len(fold.val) for fold in draft.folds] or [0])
    excess = np.maximum(anatomy.body / draft.spacing - draft.patch_size, 0)
    stride = np.maximum(1, np.multiply(draft.patch_size, draft.inference.tile_step))
    one_pass = cases * prod(np.ceil(excess / stride) + 1) * timing.tile_seconds
    inference, mirroring = _plan_inference(draft, recipe, one_pass / budget)
    files = cases * anatomy.largest_scan_voxels * FILE_SECONDS_PER_VOXEL
    overhead = START_SECONDS + files + one_pass * 2 ** len(inference.mirror_axes)
    training = budget - min(overhead, MAX_OVERHEAD_SHARE * budget)
    steps = recipe.steps or max(MIN_STEPS, int(float(f"{training / timing.step_seconds:.3g}")))
    reason = (
        f"a step takes {timing.step_seconds * 1000:.0f} ms here, and starting and validating about "
        f"{format_duration(overhead)} of the {format_duration(budget)}"
    )
    if recipe.steps:
        budget = round(overhead + steps * timing.step_seconds)
        reason = f"{SET_BY_RECIPE}; they take about {format_duration(budget)} here"
    return draft.changed(
        steps=steps,
        inference=inference,
        estimate=draft.estimate.changed(budget_seconds=budget, step_seconds=timing.step_seconds),
        reasons={**draft.reasons, "steps": reason, "inference": mirroring},
    )


def _plan_inference(draft: Plan, recipe: Recipe, pass_share: float) -> tuple[Inference, str]:
    """``pass_share`` is the part of the budget that validating without mirrors takes."""
    if "mirror_axes" in given(recipe.inference):
        return recipe.inference, SET_BY_RECIPE
    axes = tuple(a for a in draft.augmentation.mirror_axes if a != draft.network.slice_axis)
    if not axes:
        return recipe.inference, "the model is not trained on mirror images"
    while axes and pass_share * 2 ** len(axes) > MIRROR_BUDGET_SHARE:
        axes = axes[1:]
    reason = f"as many mirrors as keep validation under {MIRROR_BUDGET_SHARE:.0%} of the budget"
    return recipe.inference.changed(mirror_axes=axes), reason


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
        "topology": "axes of like spacing are halved while they have 8 voxels or more",
        "width": f"size {size.rank + 1} of {sizes}: the widest that leaves enough steps in {means}"
        if sizes > 1
        else SET_BY_RECIPE,
    }
