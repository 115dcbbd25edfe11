"""The U-Net (Çiçek et al. 2016)."""

from itertools import pairwise

from torch import Tensor, nn

from autogtv.networks.layers import convolve, deconvolve, head, join, pointwise, spatial, stack
from autogtv.plan import NetworkSpec


class UNet(nn.Module):
    """Each level has ``layers`` convolutions of ``width``; the first on the way down strides."""

    def __init__(self, spec: NetworkSpec, inputs: int, targets: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList()
        for level in spec.levels:
            kernel = spatial(spec, level.kernel)
            self.encoder.append(
                nn.Sequential(
                    convolve(inputs, level.width, kernel, spatial(spec, level.stride)),
                    stack(level.width, level.width, kernel, level.layers - 1),
                )
            )
            inputs = level.width
        self.up = nn.ModuleList()
        self.decoder = nn.ModuleList()
        for below, level in pairwise(reversed(spec.levels)):
            kernel = spatial(spec, level.kernel)
            self.up.append(deconvolve(below.width, level.width, spatial(spec, below.stride)))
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
