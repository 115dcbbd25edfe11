"""Layers that serve 2D and 3D networks alike: the kernel's length sets the dimension."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.fusion import fuse_conv_bn_eval

from autogtv.geometry import AXES
from autogtv.plan import NetworkSpec

Kernel = tuple[int, ...]

# Targets are rare. Starting from "under 1% likely" spares the first steps from learning that.
INITIAL_LOGIT = -5.0

_CONVOLUTION: dict[int, Any] = {2: nn.Conv2d, 3: nn.Conv3d}
_TRANSPOSED: dict[int, Any] = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
_POOL: dict[int, Any] = {2: nn.MaxPool2d, 3: nn.MaxPool3d}


def spatial(spec: NetworkSpec, sizes: Sequence[int]) -> Kernel:
    """``sizes`` along the axes that the network sees."""
    return tuple(size for axis, size in zip(AXES, sizes, strict=True) if axis != spec.slice_axis)


def pointwise(like: Kernel) -> Kernel:
    return cube(1, like)


def cube(size: int, like: Kernel) -> Kernel:
    return (size,) * len(like)


def convolve(
    inputs: int, outputs: int, kernel: Kernel, stride: Kernel | int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = tuple(dilation * ((size - 1) // 2) for size in kernel)
    layer = _CONVOLUTION[len(kernel)](
        inputs, outputs, kernel, stride, padding, dilation, bias=False
    )
    return _activated(layer, outputs)


def stack(
    inputs: int, outputs: int, kernel: Kernel, layers: int, dilation: int = 1
) -> nn.Sequential:
    widths = [inputs] + [outputs] * layers
    return nn.Sequential(*(convolve(*pair, kernel, 1, dilation) for pair in pairwise(widths)))


def deconvolve(
    inputs: int, outputs: int, stride: Kernel, odd_kernel: Kernel | None = None
) -> nn.Sequential:
    """Enlarges by exactly ``stride``, with a kernel of that size unless another is given."""
    sizes: tuple[Kernel, ...] = (stride, stride)
    if odd_kernel:
        padding = tuple(size // 2 for size in odd_kernel), tuple(step - 1 for step in stride)
        sizes = (odd_kernel, stride, *padding)
    layer = _TRANSPOSED[len(stride)](inputs, outputs, *sizes, bias=False)
    return _activated(layer, outputs)


def pool(stride: Kernel) -> nn.Module:
    layer: nn.Module = _POOL[len(stride)](stride) if max(stride) > 1 else nn.Identity()
    return layer


def head(inputs: int, targets: int, kernel: Kernel) -> nn.Module:
    layer = _CONVOLUTION[len(kernel)](inputs, targets, kernel, padding="same")
    nn.init.constant_(layer.bias, INITIAL_LOGIT)
    module: nn.Module = layer
    return module


def join(maps: Sequence[Tensor]) -> Tensor:
    """Feature maps side by side."""
    if len(maps) == 1:
        return maps[0]
    if not torch.is_grad_enabled():
        return torch.cat(list(maps), dim=1)
    # As tables of voxels: past four axes, a GPU copies the maps one by one.
    return _as_map(_Join.apply(*map(_as_table, maps)), maps[0])  # type: ignore[no-untyped-call]


class _Join(torch.autograd.Function):
    """torch.cat hands back strided slices of its gradient, on which ReLU is 15 times slower."""

    @staticmethod
    def forward(context: Any, *tables: Tensor) -> Tensor:
        context.widths = [table.shape[1] for table in tables]
        return torch.cat(tables, dim=1)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Tensor, ...]:
        return tuple(torch.ops.aten.split_with_sizes_copy(gradient, context.widths, 1))


def _as_table(features: Tensor) -> Tensor:
    return features.movedim(1, -1).flatten(0, -2)


def _as_map(table: Tensor, like: Tensor) -> Tensor:
    return table.view(like.shape[0], *like.shape[2:], -1).movedim(-1, 1)


class Norm(_BatchNorm):
    """Batch norm on any number of axes.

    It is a fixed map at prediction, so a tile's result does not depend on how much air it holds,
    and it is the fastest norm in channels-last layout.
    """

    def _check_input_dim(self, features: Any) -> None:
        pass


class _Activated(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        convolution, *others = self
        mapped: Tensor = convolution(features)
        # A GPU's fast channels-last norms take a table, and no map of three axes.
        shapeless = all(isinstance(layer, (_BatchNorm, nn.ReLU)) for layer in others)
        as_table = shapeless and mapped.is_cuda and torch.is_grad_enabled()
        features = _as_table(mapped) if as_table else mapped
        for layer in others:
            features = layer(features)
        return _as_map(features, mapped) if as_table else features


def with_norms_folded(model: nn.Module) -> nn.Module:
    """A copy for prediction, in which each batch norm is part of the convolution before it."""
    model = deepcopy(model).eval()
    for layers in model.modules():
        pairs = list(enumerate(pairwise(layers))) if isinstance(layers, nn.Sequential) else []
        for place, (layer, norm) in pairs:
            if isinstance(layer, _ConvNd) and isinstance(norm, _BatchNorm) and layer.groups == 1:
                layers[place] = fuse_conv_bn_eval(layer, norm, layer.transposed)  # type: ignore[operator]
                layers[place + 1] = nn.Identity()  # type: ignore[operator]
    return model


def _activated(layer: nn.Module, features: int) -> nn.Sequential:
    return _Activated(layer, Norm(features), nn.ReLU(inplace=True))
