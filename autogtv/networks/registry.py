"""Network families by name: our own, and those that other packages register."""

from importlib.metadata import entry_points
from typing import Any

from torch import nn

from autogtv.documents import Record, validate
from autogtv.errors import InputError
from autogtv.networks.ddnn import DDNN
from autogtv.networks.deeplab import DeepLab
from autogtv.networks.dense import DenseNet
from autogtv.networks.resenc import ResidualUNet
from autogtv.networks.unet import UNet
from autogtv.plan import NetworkSpec, Precision

ENTRY_POINTS = "autogtv.networks"
FAMILIES: dict[str, Any] = {
    "dense": DenseNet,
    "unet": UNet,
    "resenc": ResidualUNet,
    "ddnn": DDNN,
    "deeplab": DeepLab,
}
"""Each is built from (spec, inputs, targets), gives a logit map a target, and may have Options."""


def family_names() -> list[str]:
    return [*FAMILIES, *sorted(entry_points(group=ENTRY_POINTS).names - set(FAMILIES))]


def build_network(spec: NetworkSpec, inputs: int, targets: int) -> nn.Module:
    family = FAMILIES.get(spec.family) or _registered(spec.family)
    validate(getattr(family, "Options", Record), spec.options, "network.options")
    network: nn.Module = family(spec, inputs, targets)
    return network


def _registered(name: str) -> Any:
    for entry in entry_points(group=ENTRY_POINTS, name=name):
        try:
            return entry.load()
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"the network {name!r} ({entry.value}) cannot be loaded: {error}."
            ) from error
    raise InputError(
        f"unknown network family {name!r}. Use {', '.join(family_names())}, or install the package "
        "that has it."
    )


def replays_as_graph(family: str, device: str, precision: Precision) -> bool:
    """Whether a training step can be recorded once.

    float16 asks the device whether to skip each step, and a graph would freeze whatever a network
    from elsewhere decides in Python.
    """
    return device.startswith("cuda") and precision != "float16" and family in FAMILIES
