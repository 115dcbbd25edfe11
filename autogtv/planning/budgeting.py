"""Settling a drafted plan's steps and inference, once its step has been timed."""

from math import prod

import numpy as np

from autogtv.durations import format_duration
from autogtv.geometry import Array
from autogtv.hardware import Timing
from autogtv.plan import Inference, Plan
from autogtv.planning.planner import MIN_STEPS, Request
from autogtv.planning.recipes import SET_BY_RECIPE, Recipe, given

BUDGET_TOLERANCE = 0.25
# A GPU build of torch loads its libraries, and its kernels on first use.
START_SECONDS, GPU_START_SECONDS = 4.0, 8.0
FILE_SECONDS_PER_VOXEL = 3e-8
MIN_TRAINING_SHARE = 0.5
MIRROR_BUDGET_SHARE = 0.05
OVERLAP_BUDGET_SHARE = 0.25
WIDE_TILE_STEP = 0.75


def fit_budget(draft: Plan, request: Request, timing: Timing) -> Plan:
    """Sets the steps so that starting, training and validating together take the budget."""
    budget, anatomy = request.budget_seconds, request.anatomy
    cases = float(np.mean([len(fold.val) for fold in draft.folds] or [0]))
    cases += request.further_cases

    def validation_seconds(inference: Inference) -> float:
        return cases * _passes(draft, inference, anatomy.body) * timing.tile_seconds

    inference, mirroring = _fullest_inference(draft, request.recipe)
    if "mirror_axes" not in given(request.recipe.inference):
        while (
            inference.mirror_axes and validation_seconds(inference) > MIRROR_BUDGET_SHARE * budget
        ):
            inference = inference.changed(mirror_axes=inference.mirror_axes[1:])
    slow = validation_seconds(inference) > OVERLAP_BUDGET_SHARE * budget
    if slow and "tile_step" not in given(request.recipe.inference):
        inference = inference.changed(tile_step=WIDE_TILE_STEP)
        mirroring += "; tiles overlap less, to save time"

    files = cases * anatomy.largest_scan_voxels * FILE_SECONDS_PER_VOXEL
    validations = 1 + (draft.steps // draft.keep_best_every if draft.keep_best_every else 0)
    start = START_SECONDS if request.hardware.is_cpu else GPU_START_SECONDS
    overhead = start + timing.warm_up_seconds + files + validations * validation_seconds(inference)
    training = max(budget - overhead, MIN_TRAINING_SHARE * budget)
    steps = max(MIN_STEPS, int(float(f"{training / timing.step_seconds:.3g}")))
    reason = (
        f"a step takes {timing.step_seconds * 1000:.0f} ms here, and starting and validating about "
        f"{format_duration(overhead)}"
    )
    if request.fixed_steps:
        steps, reason = draft.steps, f"{SET_BY_RECIPE}; {reason}"
    estimate = draft.estimate.changed(
        budget_seconds=budget,
        fold_seconds=round(overhead + steps * timing.step_seconds),
        step_seconds=timing.step_seconds,
    )
    reasons = {**draft.reasons, "steps": reason, "inference": mirroring}
    return draft.changed(steps=steps, inference=inference, estimate=estimate, reasons=reasons)


def _passes(plan: Plan, inference: Inference, body_mm: Array) -> float:
    excess = np.maximum(body_mm / plan.spacing - plan.patch_size, 0)
    stride = np.maximum(1, np.multiply(plan.patch_size, inference.tile_step))
    return float(prod(np.ceil(excess / stride) + 1) * 2 ** len(inference.mirror_axes))


def _fullest_inference(draft: Plan, recipe: Recipe) -> tuple[Inference, str]:
    if "mirror_axes" in given(recipe.inference):
        return recipe.inference, SET_BY_RECIPE
    axes = tuple(a for a in draft.augmentation.mirror_axes if a != draft.network.slice_axis)
    if not axes:
        return recipe.inference, "the model is not trained on mirror images"
    reason = f"as many mirrors as keep validation under {MIRROR_BUDGET_SHARE:.0%} of the budget"
    return recipe.inference.changed(mirror_axes=axes), reason
