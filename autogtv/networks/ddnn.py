"""The deep deconvolutional network of Men et al. 2017."""

from itertools import pairwise

from torch import Tensor, nn

from autogtv.documents import Record
from autogtv.networks.layers import convolve, deconvolve, head, pointwise, pool, spatial, stack
from autogtv.plan import NetworkSpec


class DDNN(nn.Module):
    """A VGG encoder, its fully connected layers as convolutions, and a deconvolution decoder.

    The last level is the fully connected one. The paper's text does not say how fine detail reaches
    the decoder. Here each encoder stage is added to the deconvolved map of its size.
    """

    Options = Record

    def __init__(self, spec: NetworkSpec, inputs: int, targets: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList()
        *convolutional, last = spec.levels
        for level in convolutional:
            convolutions = stack(inputs, level.width, spatial(spec, level.kernel), level.layers)
            self.encoder.append(nn.Sequential(pool(spatial(spec, level.stride)), convolutions))
            inputs = level.width
        kernel = spatial(spec, last.kernel)
        self.fully_connected = nn.Sequential(
            pool(spatial(spec, last.stride)),
            convolve(inputs, last.width, kernel),
            stack(last.width, last.width, pointwise(kernel), last.layers - 1),
        )
        self.up = nn.ModuleList()
        self.decoder = nn.ModuleList()
        for below, level in pairwise(reversed(spec.levels)):
            kernel = spatial(spec, level.kernel)
            self.up.append(deconvolve(below.width, level.width, spatial(spec, below.stride)))
            self.decoder.append(stack(level.width, level.width, kernel, level.layers - 1))
        self.head = head(spec.levels[0].width, targets, pointwise(kernel))

    def forward(self, features: Tensor) -> Tensor:
        stages = []
        for stage in self.encoder:
            features = stage(features)
            stages.append(features)
        features = self.fully_connected(features)
        for up, stage in zip(self.up, self.decoder, strict=True):
            features = stage(up(features) + stages.pop())
        logits: Tensor = self.head(features)
        return logits
