"""A network behind its intensity windows: prepared patches in, logits out."""

import math

import torch
from torch import Tensor, nn

from autogtv.geometry import AXES
from autogtv.networks.registry import build_network
from autogtv.plan import Plan, Window


class Segmenter(nn.Module):
    """Maps (batch, channel, z, y, x) in HU, SUV or z-scores to (batch, target, z, y, x).

    The windows are part of the model, so training and prediction cannot disagree on them, and
    augmentation works in physical units. A 2D network is hidden behind the same 3D interface.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.windows = [
            (index, window)
            for index, channel in enumerate(plan.channels)
            for window in channel.windows
        ]
        across = plan.network.slice_axis
        self.slice_dimension = 2 + AXES.index(across) if across else None
        self.layout = torch.channels_last if across else torch.channels_last_3d
        self.network = build_network(plan.network, len(self.windows), len(plan.targets))
        self.network.to(memory_format=self.layout)  # type: ignore[call-overload]

    def forward(self, patches: Tensor) -> Tensor:
        if self.slice_dimension is not None:
            patches = patches.squeeze(self.slice_dimension)
        scaled = [apply_window(patches[:, index], window) for index, window in self.windows]
        logits: Tensor = self.network(torch.stack(scaled, dim=-1).movedim(-1, 1))
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        return logits if self.slice_dimension is None else logits.unsqueeze(self.slice_dimension)


def apply_window(values: Tensor, window: Window) -> Tensor:
    above, width = values - window.low, window.high - window.low
    if window.curve == "log":
        return above.clamp(min=0).log1p() / math.log1p(width)
    return (above / width).clamp(0, 1) if window.curve == "clip" else above / width
