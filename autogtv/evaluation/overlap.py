"""Overlap between two label maps on one grid."""

from collections.abc import Sequence

import numpy as np

from autogtv.geometry import Array
from autogtv.targets import Target


def dice_scores(
    reference: Array, predicted: Array, targets: Sequence[Target]
) -> dict[str, float | None]:
    """Dice for each target. None where both are empty: that is neither a hit nor a miss."""
    labelled = (reference != 0) | (predicted != 0)
    reference, predicted = reference[labelled], predicted[labelled]
    scores: dict[str, float | None] = {}
    for target in targets:
        truth, guess = target.mask(reference), target.mask(predicted)
        total = np.count_nonzero(truth) + np.count_nonzero(guess)
        scores[target.name] = float(2 * np.count_nonzero(truth & guess) / total) if total else None
    return scores
