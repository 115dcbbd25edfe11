"""What skipping costs: python shortcuts.py MODEL IMAGES LABELS [IMAGES LABELS]...

Contours the cases by default and with ``thorough``, which runs every fold on every mirror image of
every tile. A true lesion is lost if only the thorough contour touches it.
"""

import sys
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np

from autogtv import Predictor
from autogtv.evaluation.overlap import dice_scores
from autogtv.io.cases import group_into_cases, listing
from autogtv.io.labels import read_labels
from autogtv.preprocessing.components import find_components
from autogtv.workflows.evaluating import label_files


def compare(predictors: dict[str, Predictor], images: Path, labels: Path) -> None:
    plan, files = predictors["default"].plan, label_files(labels)
    scores: dict[str, list[float]] = {mode: [] for mode in predictors}
    seconds, lesions = Counter(), Counter()
    cases = group_into_cases(listing(images), plan.channel_count)
    for case in cases:
        truth, found = read_labels(files[case.name], plan.targets), {}
        for mode, predictor in predictors.items():
            started = time.perf_counter()
            found[mode] = predictor.contour_case(case, truth.grid).labels.array
            seconds[mode] += time.perf_counter() - started
            dice = dice_scores(truth.array, found[mode], plan.targets)
            scores[mode] += [dice[t.name] for t in plan.targets if t.mask(truth.array).any()]
        for target in plan.targets:
            numbered, _ = find_components(target.mask(truth.array))
            default, thorough = (set(numbered[target.mask(found[m])]) - {0} for m in predictors)
            lesions.update(found=len(thorough), lost=len(thorough - default))
    default, thorough = np.array(list(scores.values()))
    print(
        f"{images}, {len(cases)} cases: Dice {fmean(default):.4f} by default and "
        f"{fmean(thorough):.4f} thorough, at worst {max(thorough - default):.4f} less; "
        f"{lesions['lost']} of {lesions['found']} lesions lost; "
        f"{seconds['thorough'] / seconds['default']:.1f} times faster",
        flush=True,
    )


def main(model: str, *folders: str) -> None:
    predictors = {
        "default": Predictor(model),
        "thorough": Predictor(model, thorough=True, whole_scan=True),
    }
    for images, labels in zip(folders[::2], folders[1::2], strict=True):
        compare(predictors, Path(images), Path(labels))


if __name__ == "__main__":
    main(*sys.argv[1:])
