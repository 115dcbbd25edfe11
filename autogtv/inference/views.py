"""The models of one configuration and their mirror images, asked about a batch of tiles."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from autogtv.devices import autocast, explaining_memory, usable_precision
from autogtv.errors import AutogtvError
from autogtv.geometry import Array
from autogtv.networks.layers import with_norms_folded
from autogtv.plan import Plan, axis_numbers


class Views:
    """A view is one model on one mirror image."""

    def __init__(self, plan: Plan, models: Sequence[nn.Module], device: torch.device) -> None:
        self.device = device
        self.models = [with_norms_folded(model).to(device) for model in models]
        self.precision = usable_precision(plan.precision, device)
        axes = [axis + 2 for axis in axis_numbers(plan.inference.mirror_axes)]
        self.mirrors = [flip for n in range(len(axes) + 1) for flip in combinations(axes, n)]

    def __len__(self) -> int:
        return len(self.models) * len(self.mirrors)

    @property
    def voters(self) -> Sequence[int]:
        """Each model on another mirror image, or a single one on all of them."""
        if len(self.models) == 1:
            return range(len(self))
        each = len(self.mirrors)
        return [number * each + number % each for number in range(len(self.models))]

    @torch.inference_mode()
    def ask(self, view: int, patches: Array) -> Tensor:
        """(tile, target, z, y, x), left on the device."""
        number, place = divmod(view, len(self.mirrors))
        model, mirror = self.models[number], self.mirrors[place]
        with (
            explaining_memory(self.device, "give --device cpu"),
            autocast(self.device, self.precision),
        ):
            inputs = torch.from_numpy(patches).to(self.device).float()
            logits: Tensor = model(inputs.flip(mirror)).flip(mirror) if mirror else model(inputs)
            return logits.sigmoid_()

    @torch.inference_mode()
    def ask_all(self, patches: Array, known: dict[int, Tensor]) -> tuple[Array, Array]:
        """The mean probability, and how many models put each voxel in each target."""
        total = counts = torch.zeros((), device=self.device)
        each = len(self.mirrors)
        for first in range(0, len(self), each):
            own = torch.zeros((), device=self.device)
            for view in range(first, first + each):
                own = own + (known[view] if view in known else self.ask(view, patches))
            total, counts = total + own, counts + (own > each / 2)
        return fetched(total / len(self)), counts.to(torch.uint8).cpu().numpy()


def fetched(probabilities: Tensor) -> Array:
    array: Array = probabilities.cpu().numpy()
    if np.isnan(array).any():
        raise AutogtvError("the model gives NaN, so its weights are damaged. Train it again.")
    return array
