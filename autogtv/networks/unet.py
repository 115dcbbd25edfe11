"""The U-Net (Çiçek et al. 2016)."""

from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from autogtv.documents import Record
from autogtv.networks.layers import (
    convolve,
    cube,
    deconvolve,
    head,
    join,
    pointwise,
    spatial,
    stack,
)
from autogtv.plan import NetworkSpec


class UNet(nn.Module):
    """Each level has ``layers`` convolutions of ``width``; the first on the way down strides."""

    class Options(Record):
        """With ``separate_strides``, the strided convolution comes on top of a level's layers."""

        separate_strides: bool = False
        up_kernel: Literal[3] | None = None

    def __init__(self, spec: NetworkSpec, inputs: int, targets: int) -> None:
        super().__init__()
        options = UNet.Options.model_validate(spec.options)
        self.encoder = nn.ModuleList()
        for depth, level in enumerate(spec.levels):
            kernel = spatial(spec, level.kernel)
            further = level.layers if depth and options.separate_strides else level.layers - 1
            self.encoder.append(
                nn.Sequential(
                    convolve(inputs, level.width, kernel, spatial(spec, level.stride)),
                    stack(level.width, level.width, kernel, further),
                )
            )
            inputs = level.width
        self.up = nn.ModuleList()
        self.decoder = nn.ModuleList()
        for below, level in pairwise(reversed(spec.levels)):
            kernel = spatial(spec, level.kernel)
            stride = spatial(spec, below.stride)
            up_kernel = cube(options.up_kernel, kernel) if options.up_kernel else None
            self.up.append(deconvolve(below.width, level.width, stride, up_kernel))
            self.decoder.append(stack(2 * level.width, level.width, kernel, level.layers))
        self.head = head(spec.levels[0].width, targets, pointwise(kernel))

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        skips.pop()
        for up, stage in zip(self.up, self.decoder, strict=True):
            features = stage(join([up(features), skips.pop()]))
        logits: Tensor = self.head(features)
        return logits
