"""What each dense block makes of one patch, as in Figure 5 of Guo et al."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from autogtv.geometry import Array, Box, Ints
from autogtv.networks.dense import DenseBlock
from autogtv.networks.segmenter import Segmenter, apply_window
from autogtv.patches import cut_patch
from autogtv.plan import Plan


def feature_maps(plan: Plan, model: Segmenter, image: Array, centre: Ints) -> dict[str, Array]:
    """The inputs, each block's mean absolute output and the probability, around ``centre``."""
    starts = np.subtract(centre, np.array(plan.patch_size) // 2)
    box = Box.of_shape(plan.patch_size).moved(starts)
    patch = torch.from_numpy(cut_patch(image, box, plan.channels))
    maps = {
        f"{channel.name} in": apply_window(values.float(), channel.windows[0]).numpy()
        for values, channel in zip(patch, plan.channels, strict=True)
    }

    def keep(number: int, _block: object, _inputs: object, features: Tensor) -> None:
        maps[f"block {number}"] = features[0].abs().mean(dim=0).numpy()

    blocks = [module for module in model.modules() if isinstance(module, DenseBlock)]
    # The encoder's blocks, then the decoder's: the order in which they run.
    for number, block in enumerate(blocks, 1):
        block.register_forward_hook(partial(keep, number))
    with torch.inference_mode():
        maps["output"] = model.eval()(patch[None].float())[0].sigmoid().amax(dim=0).numpy()
    return maps
