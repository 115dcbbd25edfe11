"""Coarse to fine: one network sees the whole body and says where the other is to look."""

from dataclasses import replace
from math import prod

import numpy as np

from autogtv.plan import Plan
from autogtv.planning.anatomy import Anatomy
from autogtv.planning.planner import Request

CASCADE_RECIPE = "3d_cascade"
MIN_SEEN_SHARE = 1 / 8


def needs_cascade(plan: Plan, anatomy: Anatomy) -> bool:
    view = np.multiply(plan.patch_size, plan.spacing)
    return bool(prod(np.minimum(view / anatomy.body, 1)) < MIN_SEEN_SHARE)


def stage_requests(request: Request) -> tuple[Request, Request]:
    """The coarse stage and the fine one, which share the budget."""
    recipe, seconds = request.recipe, request.budget_seconds
    coarse = recipe.changed(
        name=f"{recipe.name}_coarse", view="body", spacing=None, target_share=0.5
    )
    return (
        replace(request, recipe=coarse, budget_seconds=seconds * recipe.coarse_share),
        replace(request, budget_seconds=seconds * (1 - recipe.coarse_share)),
    )


def cascade_of(coarse: Plan, fine: Plan) -> Plan:
    first, second = coarse.estimate, fine.estimate
    estimate = second.changed(
        budget_seconds=first.budget_seconds + second.budget_seconds,
        fold_seconds=first.fold_seconds + second.fold_seconds,
        memory_gb=max(first.memory_gb, second.memory_gb),
        device_memory_gb=max(first.device_memory_gb, second.device_memory_gb),
    )
    reason = "a first network sees the body coarsely, and this one looks where it finds something"
    return fine.changed(
        coarse=coarse.changed(folds=()),
        estimate=estimate,
        reasons=fine.reasons | {"cascade": reason},
    )
