"""Optimisers and their schedule."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from autogtv.plan import Optimizer

WARM_UP_SHARE = 0.03
# Muon suits matrices. Biases, norms and the first and last layers go to Adam, at this part of
# Muon's rate.
ADAM_RATE_SHARE = 0.25
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ROUNDS = 5


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values brought near 1. Their shorter sides are equal.

    Flattened kernels are far wider than tall, so the Newton-Schulz rounds run on the small Gram
    matrices, all at once, and a wide one is multiplied only twice.
    """
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    gram = torch.stack([matrix @ matrix.T for matrix in wide])
    squared_norms = gram.diagonal(dim1=1, dim2=2).sum(dim=1).view(-1, 1, 1) + 1e-24
    gram = gram / squared_norms
    a, b, c = NEWTON_SCHULZ
    product = squared_norms.rsqrt()
    for number in range(NEWTON_SCHULZ_ROUNDS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor @ product if number else factor * product
        if number + 1 < NEWTON_SCHULZ_ROUNDS:
            gram = factor @ gram @ factor
    return [
        matrix @ own.T if len(matrix) > matrix.shape[1] else own @ matrix
        for own, matrix in zip(product, matrices, strict=True)
    ]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised for each kernel. torch's own Muon takes only 2D weights."""

    def __init__(self, kernels: Iterable[Tensor], settings: Optimizer) -> None:
        super().__init__(kernels, {"lr": settings.learning_rate})
        self.settings = settings
        self.alike: dict[int, list[Tensor]] = defaultdict(list)
        for kernel in self.param_groups[0]["params"]:
            self.alike[min(len(kernel), kernel[0].numel())].append(kernel)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate, momentum = self.param_groups[0]["lr"], self.settings.momentum
        for kernels in self.alike.values():
            for kernel in kernels:
                if not self.state[kernel]:
                    self.state[kernel]["velocity"] = torch.zeros_like(kernel)
            velocities = [self.state[kernel]["velocity"] for kernel in kernels]
            gradients: list[Any] = [kernel.grad for kernel in kernels]
            torch._foreach_lerp_(velocities, gradients, 1 - momentum)
            # Channels last is the order in memory, so flattening needs no copy.
            ahead = [k.movedim(1, -1) for k in torch._foreach_lerp(gradients, velocities, momentum)]
            flat = orthogonalised([kernel.flatten(1) for kernel in ahead])
            updates = [u.view(k.shape).movedim(-1, 1) for u, k in zip(flat, ahead, strict=True)]
            torch._foreach_add_(updates, kernels, alpha=self.settings.weight_decay)
            torch._foreach_mul_(updates, rate)
            torch._foreach_sub_(kernels, updates)


def build_optimizers(
    model: nn.Module, settings: Optimizer, *, recorded: bool = False
) -> list[torch.optim.Optimizer]:
    """For a step that is ``recorded`` as a graph, the rates and step counts lie on the device."""
    rate, decay = settings.learning_rate, settings.weight_decay
    everything = list(model.parameters())
    fused: dict[str, Any] = {"fused": True} if recorded else {"foreach": True}
    counting = fused | {"capturable": recorded}
    optimizers: list[torch.optim.Optimizer]
    if settings.name == "sgd":
        optimizers = [
            torch.optim.SGD(everything, rate, settings.momentum, weight_decay=decay, **fused)
        ]
    elif settings.name == "adam":
        betas = settings.momentum, 0.999
        optimizers = [torch.optim.AdamW(everything, rate, betas, weight_decay=decay, **counting)]
    else:
        hidden = [weights for weights in everything if weights.ndim > 1][1:-1]
        taken = set(hidden)
        rest = [weights for weights in everything if weights not in taken]
        adam = torch.optim.Adam(rest, rate * ADAM_RATE_SHARE, (0.9, 0.99), **counting)
        optimizers = [Muon(hidden, settings), adam] if hidden else [adam]
    if recorded:
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = everything[0].new_zeros(())
    return optimizers


def scale_rate(optimizer: torch.optim.Optimizer, factor: float) -> None:
    group, rate = optimizer.param_groups[0], optimizer.defaults["lr"] * factor
    group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


def rate_factor(settings: Optimizer, step: int, steps: int) -> float:
    if settings.schedule == "constant":
        return 1.0
    return min((step + 1) / (WARM_UP_SHARE * steps + 1), 1.0) * (1 - step / steps)
