"""Network families by name."""

from collections.abc import Callable

from torch import nn

from autogtv.errors import InputError
from autogtv.networks.ddnn import DDNN
from autogtv.networks.dense import DenseNet
from autogtv.networks.unet import UNet
from autogtv.plan import NetworkSpec

Builder = Callable[[NetworkSpec, int, int], nn.Module]
"""(spec, number of inputs, number of targets) -> a module that gives one logit map a target."""

FAMILIES: dict[str, Builder] = {"dense": DenseNet, "unet": UNet, "ddnn": DDNN}


def build_network(spec: NetworkSpec, inputs: int, targets: int) -> nn.Module:
    if spec.family not in FAMILIES:
        raise InputError(f"unknown network family {spec.family!r}. Use {', '.join(FAMILIES)}.")
    return FAMILIES[spec.family](spec, inputs, targets)
