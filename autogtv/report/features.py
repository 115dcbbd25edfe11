"""What each dense block makes of one patch, as in Figure 5 of Guo et al."""

from functools import partial

import numpy as np
import torch
from acvl_utils.cropping_and_padding.bounding_boxes import crop_and_pad_nd
from torch import Tensor

from autogtv.geometry import Array, Ints
from autogtv.networks.dense import DenseBlock
from autogtv.networks.segmenter import Segmenter, apply_window
from autogtv.plan import Plan


def feature_maps(plan: Plan, model: Segmenter, image: Array, centre: Ints) -> dict[str, Array]:
    """The inputs, each block's mean absolute output and the probability, around ``centre``."""
    starts = np.subtract(centre, np.array(plan.patch_size) // 2)
    bounds = np.transpose([starts, starts + plan.patch_size]).tolist()
    pairs = zip(image, plan.channels, strict=True)
    patch = torch.from_numpy(np.stack([crop_and_pad_nd(v, bounds, c.background) for v, c in pairs]))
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
