"""Soft Dice and cross-entropy, on one sigmoid map for each target."""

import torch
from torch import Tensor
from torch.nn import functional

from autogtv.plan import Loss

SMOOTHING_VOXELS = 1.0


def soft_dice(probabilities: Tensor, shares: Tensor) -> Tensor:
    """Equation 8 of Guo et al. for each target, over the whole batch.

    With squares in the denominator it peaks where a probability equals the voxel's share in the
    target, so a coarse network still learns where in a voxel the boundary runs.
    """
    over = (0, 2, 3, 4)
    overlap = (probabilities * shares).sum(over)
    total = (probabilities.square() + shares.square()).sum(over)
    return (2 * overlap + SMOOTHING_VOXELS) / (total + SMOOTHING_VOXELS)


def segmentation_loss(logits: Tensor, shares: Tensor, weights: Loss) -> tuple[Tensor, Tensor]:
    """The loss, and each target's soft Dice."""
    dice = soft_dice(torch.sigmoid(logits), shares)
    loss = weights.dice * (1 - dice.mean())
    if weights.cross_entropy:
        entropy = functional.binary_cross_entropy_with_logits(logits, shares)
        loss = loss + weights.cross_entropy * entropy
    return loss, dice.detach()
