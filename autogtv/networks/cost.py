"""What a network costs, counted without running it."""

from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from autogtv.networks.layers import spatial
from autogtv.networks.registry import build_network
from autogtv.plan import NetworkSpec

LEAST_FLOPS = 100.0


@dataclass(frozen=True)
class NetworkCost:
    """``flops`` of a forward pass and the ``values`` that it stores, for each voxel of a patch."""

    parameters: int
    flops: float
    values: float


def count_cost(spec: NetworkSpec, inputs: int, targets: int) -> NetworkCost:
    flops = values = 0

    def count(layer: _ConvNd, arguments: tuple[Tensor, ...], result: Tensor) -> None:
        nonlocal flops, values
        places = (arguments[0] if layer.transposed else result).shape[2:]
        flops += 2 * layer.weight.numel() * prod(places)
        values += arguments[0].numel() + 2 * result.numel()

    # The smallest input that the network takes: its cost grows in step with the voxels.
    shape = spatial(spec, spec.total_stride)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        network: nn.Module = build_network(spec, inputs, targets).eval()
        for layer in network.modules():
            if isinstance(layer, _ConvNd):
                layer.register_forward_hook(count)
        network(torch.zeros(1, inputs, *shape))
    parameters = sum(weights.numel() for weights in network.parameters())
    # A network from elsewhere may have few convolutions, and its timed step sets that right.
    return NetworkCost(
        parameters, max(flops / prod(shape), LEAST_FLOPS), max(values / prod(shape), 1)
    )
