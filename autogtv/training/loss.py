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


def segmentation_loss(
    logits: Tensor, shares: Tensor, weights: Loss, known: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The loss, and each target's soft Dice. Where ``known`` is 0, nothing is learnt."""
    maps = torch.sigmoid(logits), shares
    dice = soft_dice(*(maps if known is None else (values * known for values in maps)))
    loss = weights.dice * (1 - dice.mean())
    if weights.cross_entropy:
        entropy = functional.binary_cross_entropy_with_logits(logits, shares, known)
        loss = loss + weights.cross_entropy * entropy
    return loss, dice.detach()
