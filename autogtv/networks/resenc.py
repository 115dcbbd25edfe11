"""A U-Net with a residual encoder and a light decoder, of the kind that won HECKTOR."""

from torch import Tensor, nn

from autogtv.documents import Record
from autogtv.networks.layers import Kernel, convolve, pointwise, pool, spatial
from autogtv.networks.unet import UNet
from autogtv.plan import NetworkSpec


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: Kernel, stride: Kernel) -> None:
        super().__init__()
        self.first = convolve(inputs, outputs, kernel, stride)
        self.second = convolve(outputs, outputs, kernel)[:-1]  # Its ReLU comes after the sum.
        widen = (
            convolve(inputs, outputs, pointwise(kernel))[:-1]
            if inputs != outputs
            else nn.Identity()
        )
        self.shortcut = nn.Sequential(pool(stride), widen)

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.second(self.first(features)) + self.shortcut(features)
        return total.relu_()


class ResidualUNet(UNet):
    """A level's ``layers`` are blocks of two convolutions. The first level has plain layers."""

    Options = Record  # type: ignore[assignment]

    def __init__(self, spec: NetworkSpec, inputs: int, targets: int) -> None:
        top, *lower = spec.levels
        light = [top, *(level.changed(layers=1) for level in lower)]
        super().__init__(spec.changed(levels=light), inputs, targets)
        for depth, level in enumerate(lower, 1):
            kernel, above = spatial(spec, level.kernel), spec.levels[depth - 1].width
            self.encoder[depth] = nn.Sequential(
                ResidualBlock(above, level.width, kernel, spatial(spec, level.stride)),
                *(
                    ResidualBlock(level.width, level.width, kernel, pointwise(kernel))
                    for _ in range(level.layers - 1)
                ),
            )
