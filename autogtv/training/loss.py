"""Soft Dice and cross-entropy, on one sigmoid map for each target."""

import torch
from torch import Tensor
from torch.nn import functional

from autogtv.plan import Loss
from autogtv.team import ALONE, Team

SMOOTHING_VOXELS = 1.0


def soft_dice(
    probabilities: Tensor, shares: Tensor, team: Team = ALONE, absent_smoothing: float = 0.0
) -> Tensor:
    """Equation 8 of Guo et al. for each target, over the whole batch.

    With squares in the denominator it peaks where a probability equals the voxel's share in the
    target, so a coarse network still learns where in a voxel the boundary runs.

    A batch without the target pushes all its probabilities down, and for a rare one so hard that
    the gradient dies. Such a batch is smoothed by ``absent_smoothing`` of its voxels.
    """
    over = (0, 2, 3, 4)
    sums = [
        (probabilities * shares).sum(over),
        probabilities.square().sum(over),
        shares.square().sum(over),
    ]
    sums.append(torch.full_like(sums[0], shares[:, 0].numel()))
    overlap, found, wanted, voxels = team.total(torch.stack(sums))
    smoothing = SMOOTHING_VOXELS + (wanted < SMOOTHING_VOXELS) * absent_smoothing * voxels.detach()
    dice: Tensor = (2 * overlap + smoothing) / (found + wanted + smoothing)
    return dice


def segmentation_loss(
    logits: Tensor, shares: Tensor, weights: Loss, known: Tensor | None = None, team: Team = ALONE
) -> tuple[Tensor, Tensor]:
    """The loss, and each target's soft Dice. Where ``known`` is 0, nothing is learnt."""
    found, wanted = torch.sigmoid(logits), shares
    if known is not None:
        found, wanted = found * known, wanted * known
    dice = soft_dice(found, wanted, team, weights.absent_smoothing)
    loss = weights.dice * (1 - dice.mean())
    if weights.cross_entropy:
        entropy = functional.binary_cross_entropy_with_logits(logits, shares, known)
        if team.size > 1:  # The ranks' parts of the batch may differ in size.
            entropy, count = team.total(torch.stack([entropy, entropy.new_ones(())]) * len(logits))
            entropy = entropy / count
        loss = loss + weights.cross_entropy * entropy
    return loss, dice.detach()
