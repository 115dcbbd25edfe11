"""Optimisers and their schedule."""

from collections.abc import Iterable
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


def orthogonalised(matrix: Tensor) -> Tensor:
    """``matrix`` with its singular values brought near 1.

    Flattened kernels are far wider than tall, so the Newton-Schulz rounds run on the small Gram
    matrix, and the wide one is multiplied only twice.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    a, b, c = NEWTON_SCHULZ
    product = None
    for _ in range(NEWTON_SCHULZ_ROUNDS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        gram = factor @ gram @ factor
    return product @ matrix  # type: ignore[operator]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised for each kernel. torch's own Muon takes only 2D weights."""

    def __init__(self, kernels: Iterable[Tensor], settings: Optimizer) -> None:
        super().__init__(kernels, {"lr": settings.learning_rate})
        self.settings = settings

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate, momentum = self.param_groups[0]["lr"], self.settings.momentum
        for kernel in self.param_groups[0]["params"]:
            state = self.state[kernel]
            if not state:
                state["velocity"] = torch.zeros_like(kernel)
            state["velocity"].lerp_(kernel.grad, 1 - momentum)
            # Channels last is the order in memory, so flattening needs no copy.
            ahead = kernel.grad.lerp(state["velocity"], momentum).movedim(1, -1)
            update = orthogonalised(ahead.flatten(1)).reshape(ahead.shape).movedim(-1, 1)
            kernel.mul_(1 - rate * self.settings.weight_decay).sub_(update, alpha=rate)


def build_optimizers(model: nn.Module, settings: Optimizer) -> list[torch.optim.Optimizer]:
    rate, decay = settings.learning_rate, settings.weight_decay
    everything = list(model.parameters())
    if settings.name == "sgd":
        return [torch.optim.SGD(everything, rate, settings.momentum, weight_decay=decay)]
    if settings.name == "adam":
        return [torch.optim.AdamW(everything, rate, (settings.momentum, 0.999), weight_decay=decay)]
    hidden = [weights for weights in everything if weights.ndim > 1][1:-1]
    taken = set(hidden)
    rest = [weights for weights in everything if weights not in taken]
    adam = torch.optim.Adam(rest, rate * ADAM_RATE_SHARE, (0.9, 0.99), foreach=True)
    return [Muon(hidden, settings), adam] if hidden else [adam]


def rate_factor(settings: Optimizer, step: int, steps: int) -> float:
    if settings.schedule == "constant":
        return 1.0
    return min((step + 1) / (WARM_UP_SHARE * steps + 1), 1.0) * (1 - step / steps)
