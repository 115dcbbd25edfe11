"""Network families by name."""

from torch import nn

from autogtv.documents import validate
from autogtv.errors import InputError
from autogtv.networks.ddnn import DDNN
from autogtv.networks.deeplab import DeepLab
from autogtv.networks.dense import DenseNet
from autogtv.networks.unet import UNet
from autogtv.plan import NetworkSpec

FAMILIES: dict[str, type[DenseNet | UNet | DDNN | DeepLab]] = {
    "dense": DenseNet,
    "unet": UNet,
    "ddnn": DDNN,
    "deeplab": DeepLab,
}
"""Each is built from (spec, inputs, targets), gives a logit map a target, and has ``Options``."""


def build_network(spec: NetworkSpec, inputs: int, targets: int) -> nn.Module:
    if spec.family not in FAMILIES:
        raise InputError(f"unknown network family {spec.family!r}. Use {', '.join(FAMILIES)}.")
    validate(FAMILIES[spec.family].Options, spec.options, "network.options")
    return FAMILIES[spec.family](spec, inputs, targets)
