"""Scoring a fold on its validation cases."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from autogtv.console import progress
from autogtv.evaluation.overlap import dice_scores
from autogtv.geometry import Array, Boxed
from autogtv.inference.tiling import TiledEnsemble
from autogtv.io.datasets import Dataset
from autogtv.io.labels import read_labels
from autogtv.io.outputs import contour_path, write_image
from autogtv.model_folder import ModelFolder, Validation
from autogtv.plan import Plan
from autogtv.prepared import WHOLE_VOXEL, PreparedFile
from autogtv.probabilities import CERTAIN, save_probabilities
from autogtv.workflows.predictor import Predictor


def validate_fold(
    model: ModelFolder, fold: str, names: Sequence[str], data: Dataset, device: torch.device
) -> None:
    """Through the ordinary predictor, and scored on each label's own grid."""
    predictor, folder = Predictor(model.path, [fold], device=str(device)), model.fold(fold)
    dice = {}
    with progress("validating", len(names)) as advance:
        wanted = set(names)
        for case in (case for case in data.cases if case.name in wanted):
            like = case.label_file
            truth = read_labels(like, data.declared)
            # Unchecked, because the fingerprint has checked it.
            contour = predictor.contour_case(case, truth.grid, check=False)
            write_image(contour_path(folder.predictions, case.name, like), contour.labels, like)
            save_probabilities(folder.probabilities(case.name), contour.probabilities[0])
            dice[case.name] = dice_scores(
                truth.array,
                contour.labels.array,
                data.targets,
                data.not_contoured(case.name),
                data.ignore,
            )
            advance("")
    Validation(dice=dice, inference=predictor.plan.inference).save(folder.scores)


def prepared_dice(
    plan: Plan, files: Sequence[PreparedFile], device: torch.device, model: nn.Module
) -> float:
    """Mean Dice on the network's own grid: quick enough to be taken during training."""
    ensemble, scores = TiledEnsemble(plan, [model], device), []
    for file in files:
        case = file.open()
        for number, found in enumerate(ensemble.predict(case.image).maps):
            wanted = _mask(case.targets[number], WHOLE_VOXEL / 2, case.image.shape[1:])
            drawn = _mask(found, CERTAIN / 2, case.image.shape[1:])
            if plan.ignore:
                drawn &= ~_mask(case.targets[-1], WHOLE_VOXEL / 2, drawn.shape)
            if number not in case.unknown and (total := wanted.sum() + drawn.sum()):
                scores.append(2 * (wanted & drawn).sum() / total)
    return float(np.mean(scores or [0]))


def _mask(found: Boxed | None, above: float, shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    if found:
        mask[found.box.slices] = found.values > above
    return mask
