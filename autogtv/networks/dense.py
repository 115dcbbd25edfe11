"""The Dense-Net of Guo et al. 2019: dense blocks joined by transitions down and up."""

from itertools import pairwise
from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from autogtv.documents import Record
from autogtv.networks.layers import Kernel, convolve, cube, deconvolve, head, join, spatial
from autogtv.plan import NetworkSpec


class DenseBlock(nn.Module):
    """Each layer reads the input and all earlier layers, and adds ``growth`` feature maps.

    A map is normalised once, where it is made, and not again by each layer that reads it.
    """

    def __init__(
        self, inputs: int, growth: int, layers: int, kernel: Kernel, *, keep_input: bool
    ) -> None:
        super().__init__()
        self.keep_input = keep_input
        self.outputs = layers * growth + inputs * keep_input
        self.layers = nn.ModuleList(
            convolve(inputs + layer * growth, growth, kernel) for layer in range(layers)
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        maps = list(inputs)
        for layer in self.layers:
            maps.append(layer(join(maps)))
        return join(maps if self.keep_input else maps[len(inputs) :])


class DenseNet(nn.Module):
    """A level's ``width`` is its growth. On the way up, a block passes on only its new maps."""

    class Options(Record):
        """``pointwise_transitions`` are the paper's: a kernel of 1, and as wide out as in."""

        first_width: PositiveInt | None = None
        pointwise_transitions: bool = False
        head_kernel: Literal[1, 3] = 1

    def __init__(self, spec: NetworkSpec, inputs: int, targets: int) -> None:
        super().__init__()
        options = self.Options.model_validate(spec.options)
        top = spec.levels[0]
        features = options.first_width or top.width
        self.down = nn.ModuleList([convolve(inputs, features, spatial(spec, top.kernel))])
        transition = cube(1, spatial(spec, top.kernel)) if options.pointwise_transitions else None
        self.encoder = nn.ModuleList()
        skips = []
        for depth, level in enumerate(spec.levels):
            kernel, stride = spatial(spec, level.kernel), spatial(spec, level.stride)
            if depth:
                self.down.append(convolve(features, features, transition or stride, stride))
            above_bottom = depth + 1 < len(spec.levels)
            block = DenseBlock(features, level.width, level.layers, kernel, keep_input=above_bottom)
            self.encoder.append(block)
            features = block.outputs
            skips.append(features)
        skips.pop()
        self.up = nn.ModuleList()
        self.decoder = nn.ModuleList()
        for below, level in pairwise(reversed(spec.levels)):
            kernel = spatial(spec, level.kernel)
            # No wider than the block that it feeds: features cost most at the finer level.
            raised = features if transition else min(features, level.layers * level.width)
            self.up.append(deconvolve(features, raised, spatial(spec, below.stride), transition))
            block = DenseBlock(
                raised + skips.pop(), level.width, level.layers, kernel, keep_input=False
            )
            self.decoder.append(block)
            features = block.outputs
        self.head = head(features, targets, cube(options.head_kernel, kernel))

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for down, block in zip(self.down, self.encoder, strict=True):
            features = block(down(features))
            skips.append(features)
        skips.pop()
        for up, block in zip(self.up, self.decoder, strict=True):
            features = block(up(features), skips.pop())
        logits: Tensor = self.head(features)
        return logits
