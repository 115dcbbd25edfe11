"""DeepLab v2 on VGG, the baseline of Men et al. 2017."""

from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from autogtv.documents import Record
from autogtv.networks.layers import convolve, head, join, pointwise, pool, spatial, stack
from autogtv.plan import NetworkSpec

POOLINGS = 3


class DeepLab(nn.Module):
    """Pools three times, dilates from there on, and enlarges its logits by interpolation.

    The last level is the fully connected one, in a branch for each of the ``rates``.
    """

    class Options(Record):
        rates: tuple[PositiveInt, ...] = Field((6, 12, 18, 24), min_length=1)

    def __init__(self, spec: NetworkSpec, inputs: int, targets: int) -> None:
        super().__init__()
        options = self.Options.model_validate(spec.options)
        *convolutional, last = spec.levels
        stages = []
        for depth, level in enumerate(convolutional):
            kernel, dilation = spatial(spec, level.kernel), 2 ** max(0, depth - POOLINGS)
            if depth <= POOLINGS:
                stages.append(pool(spatial(spec, level.stride)))
            stages.append(stack(inputs, level.width, kernel, level.layers, dilation))
            inputs = level.width
        if len(convolutional) <= POOLINGS:
            stages.append(pool(spatial(spec, last.stride)))
        self.encoder = nn.Sequential(*stages)
        kernel = spatial(spec, last.kernel)
        self.branches = nn.ModuleList(
            nn.Sequential(
                convolve(inputs, last.width, kernel, dilation=rate),
                stack(last.width, last.width, pointwise(kernel), last.layers - 1),
            )
            for rate in options.rates
        )
        # One head over all branches is the sum of a head for each.
        self.head = head(len(options.rates) * last.width, targets, pointwise(kernel))

    def forward(self, patches: Tensor) -> Tensor:
        features = self.encoder(patches)
        logits = self.head(join([branch(features) for branch in self.branches]))
        mode = "bilinear" if patches.ndim == 4 else "trilinear"
        enlarged: Tensor = functional.interpolate(logits.float(), patches.shape[2:], mode=mode)
        return enlarged
