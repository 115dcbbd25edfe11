"""Optimisers and their schedule.

They call torch's functional forms: its classes import its compiler, which costs a second.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from autogtv.plan import Optimizer

WARM_UP_SHARE = 0.03
# Muon suits matrices. Biases, norms and the first and last layers go to Adam, at this part of
# Muon's rate.
ADAM_RATE_SHARE = 0.25
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ROUNDS = 5


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values brought near 1.

    Flattened kernels are far wider than tall, so the Newton-Schulz rounds run on the small Gram
    matrices, all of one size at once, and a wide one is multiplied only twice.
    """
    alike: dict[int, list[int]] = defaultdict(list)
    for number, matrix in enumerate(matrices):
        alike[min(matrix.shape)].append(number)
    results = list(matrices)
    for side, numbers in alike.items():
        own = [matrices[number] for number in numbers]
        roots = _inverse_roots(torch.stack([m @ m.T if len(m) == side else m.T @ m for m in own]))
        for number, matrix, root in zip(numbers, own, roots, strict=True):
            results[number] = root @ matrix if len(matrix) == side else matrix @ root.T
    return results


def _inverse_roots(grams: Tensor) -> Tensor:
    traces = grams.diagonal(dim1=1, dim2=2).sum(dim=1).view(-1, 1, 1) + 1e-24
    grams, product = grams / traces, traces.rsqrt()
    a, b, c = NEWTON_SCHULZ
    for number in range(NEWTON_SCHULZ_ROUNDS):
        factor = torch.baddbmm(grams, grams, grams, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor @ product if number else factor * product
        if number + 1 < NEWTON_SCHULZ_ROUNDS:
            grams = factor @ grams @ factor
    return product


class Updater(ABC):
    """For a step that is ``recorded`` as a graph, the rate and the step counts lie on the device.

    ``state`` has each weight's slots, under the names that checkpoints hold.
    """

    def __init__(self, weights: Sequence[Tensor], settings: Optimizer, *, recorded: bool) -> None:
        self.weights = weights
        self.settings = settings
        self.recorded = recorded
        self.rate: Any = weights[0].new_zeros(()) if recorded else 0.0
        self.state = [self._slots(weight) for weight in weights]
        self.param_groups = [{"params": weights}]  # GradScaler looks for the gradients here.

    def scale_rate(self, factor: float) -> None:
        rate = self.settings.learning_rate * factor
        self.rate = self.rate.fill_(rate) if self.recorded else rate

    @torch.no_grad()
    def step(self) -> None:
        used: dict[str, list[Any]] = defaultdict(list)
        for weight, slots in zip(self.weights, self.state, strict=True):
            if weight.grad is not None:
                for name, value in {"weight": weight, "gradient": weight.grad, **slots}.items():
                    used[name].append(value)
        if used:
            self._update(used)

    @abstractmethod
    def _slots(self, weight: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def _update(self, used: dict[str, list[Any]]) -> None: ...


class Muon(Updater):
    """Nesterov momentum, orthogonalised for each kernel. torch's own Muon takes only 2D weights."""

    def _slots(self, weight: Tensor) -> dict[str, Tensor]:
        return {"velocity": torch.zeros_like(weight)}

    def _update(self, used: dict[str, list[Any]]) -> None:
        kernels, momentum = used["weight"], self.settings.momentum
        torch._foreach_lerp_(used["velocity"], used["gradient"], 1 - momentum)
        # Channels last is the order in memory, so flattening needs no copy.
        ahead = [
            kernel.movedim(1, -1)
            for kernel in torch._foreach_lerp(used["gradient"], used["velocity"], momentum)
        ]
        flat = orthogonalised([kernel.flatten(1) for kernel in ahead])
        updates = [u.view(k.shape).movedim(-1, 1) for u, k in zip(flat, ahead, strict=True)]
        torch._foreach_add_(updates, kernels, alpha=self.settings.weight_decay)
        torch._foreach_mul_(updates, self.rate)
        torch._foreach_sub_(kernels, updates)


class Adam(Updater):
    """With decoupled weight decay."""

    def _slots(self, weight: Tensor) -> dict[str, Tensor]:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        return moments | {"step": torch.zeros((), device=weight.device if self.recorded else "cpu")}

    def _update(self, used: dict[str, list[Any]]) -> None:
        adamw(
            used["weight"],
            used["gradient"],
            used["exp_avg"],
            used["exp_avg_sq"],
            max_exp_avg_sqs=[],
            state_steps=used["step"],
            foreach=not self.recorded,
            fused=self.recorded,
            lr=self.rate,
            beta1=self.settings.momentum,
            beta2=0.99 if self.settings.name == "muon" else 0.999,
            weight_decay=self.settings.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class SGD(Updater):
    def _slots(self, weight: Tensor) -> dict[str, Tensor]:
        return {"momentum_buffer": torch.zeros_like(weight)} if self.settings.momentum else {}

    def _update(self, used: dict[str, list[Any]]) -> None:
        sgd(
            used["weight"],
            used["gradient"],
            used["momentum_buffer"],
            foreach=not self.recorded,
            fused=self.recorded,
            lr=self.rate,
            momentum=self.settings.momentum,
            weight_decay=self.settings.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
        )


def build_optimizers(model: nn.Module, settings: Optimizer, *, recorded: bool) -> list[Updater]:
    everything = list(model.parameters())
    if settings.name != "muon":
        kind = SGD if settings.name == "sgd" else Adam
        return [kind(everything, settings, recorded=recorded)]
    hidden = [weights for weights in everything if weights.ndim > 1][1:-1]
    taken = set(hidden)
    rest = [weights for weights in everything if weights not in taken]
    beside = settings.changed(
        learning_rate=settings.learning_rate * ADAM_RATE_SHARE, momentum=0.9, weight_decay=0
    )
    adam = Adam(rest, beside, recorded=recorded)
    return [Muon(hidden, settings, recorded=recorded), adam] if hidden else [adam]


def rate_factor(settings: Optimizer, step: int, steps: int) -> float:
    if settings.schedule == "constant":
        return 1.0
    return min((step + 1) / (WARM_UP_SHARE * steps + 1), 1.0) * (1 - step / steps)
