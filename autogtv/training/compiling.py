"""Compiling a model for training, where the run is long enough to repay it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from autogtv.console import log
from autogtv.plan import Plan

Forward = Callable[[Tensor], Tensor]


def compiled(model: nn.Module, plan: Plan, trial: Callable[[Forward], None]) -> Forward:
    """``trial`` runs forward and backward passes. If it fails, the model is used as it is."""
    if not plan.compiled:
        return model
    # The trial must leave no trace in the weights' running statistics.
    before = {name: value.clone() for name, value in model.named_buffers()}
    torch.compiler.reset()  # Past eight networks in one process, torch would stop compiling.
    forward: Forward = torch.compile(model, dynamic=False)
    try:
        trial(forward)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # A missing compiler surfaces as any of a dozen types.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        log.warning(f"the network cannot be compiled here ({cause}), so training takes longer.")
        forward = model
    model.zero_grad()
    for name, value in model.named_buffers():
        value.copy_(before[name])
    return forward
