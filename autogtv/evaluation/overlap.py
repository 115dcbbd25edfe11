"""Overlap between contours."""

from collections.abc import Collection, Sequence

import numpy as np

from autogtv.geometry import Array, Grid
from autogtv.preprocessing.restoration import THRESHOLD, mean_probability
from autogtv.probabilities import Probabilities
from autogtv.targets import Target


def dice_scores(
    reference: Array,
    predicted: Array,
    targets: Sequence[Target],
    not_contoured: Collection[str] = (),
    ignore: Target | None = None,
) -> dict[str, float | None]:
    """Dice for each target. None where it was not contoured, or where both are empty."""
    labelled = (reference != 0) | (predicted != 0)
    if ignore:
        labelled &= ~ignore.mask(reference)
    reference, predicted = reference[labelled], predicted[labelled]
    scores: dict[str, float | None] = {}
    for target in targets:
        truth, guess = target.mask(reference), target.mask(predicted)
        total = np.count_nonzero(truth) + np.count_nonzero(guess)
        total *= target.name not in not_contoured
        scores[target.name] = float(2 * np.count_nonzero(truth & guess) / total) if total else None
    return scores


def disagreement_between(members: Sequence[Probabilities], target: int, grid: Grid) -> float | None:
    """1 less the Dice between the members' own contours, pooled over all pairs of them."""
    if len(members) < 2:
        return None
    counts = np.zeros(grid.shape, np.uint8)
    for member in members:
        if found := mean_probability([member], target, grid):
            counts[found.box.slices] += found.values > THRESHOLD
    votes = counts[counts > 0].astype(float)
    if not votes.size:
        return None
    return float(1 - (votes * (votes - 1)).sum() / ((len(members) - 1) * votes.sum()))
