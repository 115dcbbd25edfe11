"""A model with its optimisers: one training step, and the state that a checkpoint holds."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from autogtv.devices import autocast, tune, tuning_kernels, usable_precision
from autogtv.networks.layers import spatial
from autogtv.networks.registry import replays_as_graph
from autogtv.networks.segmenter import Segmenter
from autogtv.plan import Plan, Precision
from autogtv.team import ALONE, Team
from autogtv.training.augmentation import Augmenter
from autogtv.training.compiling import Forward, compiled
from autogtv.training.loss import segmentation_loss
from autogtv.training.optimizers import build_optimizers, rate_factor
from autogtv.training.replaying import Replay
from autogtv.training.sampling import Batch
from autogtv.training.shared_norms import share_norms


class Learner:
    def __init__(
        self,
        plan: Plan,
        device: torch.device,
        precision: Precision | None = None,
        team: Team = ALONE,
    ) -> None:
        tune(device)
        self.plan = plan
        self.team = team
        self.device = device
        self.precision = precision or usable_precision(plan.precision, device)
        if device.type == "cpu" and _kernel_outgrows_patch(plan):
            self.precision = "float32"
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(plan.seed)
            self.model = Segmenter(plan).to(device)
            if team.size > 1:
                share_norms(self.model, device)
        self._forward: Forward | None = None
        self.augment = Augmenter(plan, device)
        family = plan.network.family
        recorded = team.size == 1 and replays_as_graph(family, device.type, self.precision)
        self._replay = Replay(device) if recorded else None
        self.optimizers = build_optimizers(self.model, plan.optimizer, recorded=recorded)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision == "float16")
        self._norms = [m for m in self.model.modules() if isinstance(m, _BatchNorm)]

    @property
    def learning_rate(self) -> float:
        return float(self.optimizers[0].rate)

    @tuning_kernels()
    def learn(self, batch: Batch, step: int) -> Tensor:
        """Returns the loss, then each target's soft Dice, without waiting for the device."""
        images, shares, known = self.augment(batch)
        if self._forward is None:
            shared = self.team.size > 1
            model = DistributedDataParallel(self.model) if shared else self.model
            self._forward = compiled(model, self.plan, partial(self._try, images, shares))
        for optimizer in self.optimizers:
            optimizer.scale_rate(rate_factor(self.plan.optimizer, step, self.plan.steps))
        update = partial(self._update, self._forward, frozen := self._is_frozen(step))
        if not self._replay:
            return update(images, shares, known)
        known = shares.new_ones(*shares.shape[:2], 1, 1, 1) if known is None else known
        return self._replay(frozen, update, images, shares, known)

    def state(self) -> dict[str, Tensor]:
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, slots in enumerate(optimizer.state):
                tensors |= {f"{number}/{index}/{slot}": value for slot, value in slots.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """In place: a graph holds the addresses, and rounding depends on the layout."""
        own, weights = self.state(), {}
        for name, value in tensors.items():
            if name.startswith("model/"):
                weights[name.removeprefix("model/")] = value
            else:
                own[name].copy_(value)
        self.model.load_state_dict(weights)

    def _update(
        self, forward: Forward, frozen: bool, images: Tensor, shares: Tensor, known: Tensor | None
    ) -> Tensor:
        loss, dice = self._measure(forward, frozen, images, shares, known)
        self.scaler.scale(loss).backward()
        for optimizer in self.optimizers:
            self.scaler.step(optimizer)  # type: ignore[arg-type]
        self.scaler.update()
        self.model.zero_grad()
        return torch.cat([loss.detach()[None], dice])

    def _try(self, images: Tensor, shares: Tensor, forward: Forward) -> None:
        # Frozen norms are compiled apart, which must not fail late in the run.
        for frozen in {False, self._is_frozen(self.plan.steps - 1)}:
            self._measure(forward, frozen, images, shares, None)[0].backward()
            self.model.zero_grad()

    def _measure(
        self, forward: Forward, frozen: bool, images: Tensor, shares: Tensor, known: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        for norm in self._norms:
            norm.training = not frozen
        with autocast(self.device, self.precision):
            logits = forward(images)
        return segmentation_loss(logits, shares, self.plan.loss, known, self.team)

    def _is_frozen(self, step: int) -> bool:
        # A small batch's statistics differ from the running ones that prediction uses. The last
        # steps fit the weights to those.
        return step >= self.plan.steps * (1 - self.plan.optimizer.frozen_norm_share)


def _kernel_outgrows_patch(plan: Plan) -> bool:
    """On a map thinner than its kernel, oneDNN's bfloat16 gradients are wrong, or it crashes."""
    size = np.array(plan.patch_size)
    for level in plan.network.levels:
        size = size // level.stride
        if min(spatial(plan.network, (size - level.kernel).tolist())) < 0:
            return True
    return False
