"""Choosing an ensemble and its post-processing from out-of-fold scores.

The search starts from the best single model and takes one step at a time. With few patients some
step always looks better by chance, so a step must pass a paired test, made stricter by the number
of steps that it was picked from.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autogtv.evaluation.statistics import paired_t_test
from autogtv.fingerprint import Fingerprint
from autogtv.geometry import Array
from autogtv.selection import PostProcessing, Trial

MIN_GAIN = 0.001
MIN_PATIENTS = 5
FALSE_STEP_RISK = 0.1
# A new patient's node may be smaller than any in the labels.
SHARES_OF_SMALLEST_LESION = (1 / 8, 1 / 2)
LARGEST_SPECK_MM3 = 250.0


@dataclass(frozen=True)
class Choice:
    members: tuple[str, ...]
    post_processing: PostProcessing = field(default_factory=PostProcessing)


@dataclass(frozen=True)
class Outcome:
    """Dice for each patient, and how many truly labelled voxels post-processing took away."""

    dice: Array
    true_voxels_removed: int = 0


class Search:
    def __init__(self, score: Callable[[Choice], Outcome], names: Sequence[str]) -> None:
        self.score = score
        singles = {name: score(Choice((name,))) for name in names}
        best = max(singles, key=lambda name: singles[name].dice.mean())
        self.choice, self.outcome = Choice((best,)), singles[best]
        self.trials = [
            Trial(step=f"{name} alone", score=outcome.dice.mean(), kept=name == best)
            for name, outcome in singles.items()
        ]

    def step(self, candidates: Mapping[str, Choice]) -> bool:
        """Takes the best of ``candidates`` that passes, and says whether there was one."""
        outcomes = {step: self.score(choice) for step, choice in candidates.items()}
        trials = [self._judge(step, outcome, len(outcomes)) for step, outcome in outcomes.items()]
        best = max((t for t in trials if not t.note), key=lambda t: t.score, default=None)
        self.trials += [trial.changed(kept=trial is best) for trial in trials]
        if best:
            self.choice, self.outcome = candidates[best.step], outcomes[best.step]
        return best is not None

    def _judge(self, step: str, outcome: Outcome, rivals: int) -> Trial:
        gains = outcome.dice - self.outcome.dice
        p = paired_t_test(gains, one_sided=True)
        note = ""
        if outcome.true_voxels_removed:
            note = "it would remove part of a true lesion"
        elif gains.mean() < MIN_GAIN:
            note = "no gain"
        elif len(gains) < MIN_PATIENTS or not p < FALSE_STEP_RISK / rivals:
            note = "the gain could be chance"
        known = None if np.isnan(p) else p
        return Trial(step=step, score=outcome.dice.mean(), gain=gains.mean(), p=known, note=note)


def choose(
    score: Callable[[Choice], Outcome], names: Sequence[str], fingerprint: Fingerprint
) -> Search:
    search = Search(score, names)
    while True:
        members = search.choice.members
        others = [name for name in names if name not in members]
        if not search.step({f"add {name}": Choice((*members, name)) for name in others}):
            break

    def removing(name: str, size: float) -> Choice:
        least = {**search.choice.post_processing.least_component_mm3, name: size}
        return replace(search.choice, post_processing=PostProcessing(least_component_mm3=least))

    for index, target in enumerate(fingerprint.targets):
        search.step(
            {
                f"remove specks of {target.name} under {size / 1000:.3g} cm3": removing(
                    target.name, size
                )
                for size in speck_sizes(fingerprint, index)
            }
        )
    return search


def speck_sizes(fingerprint: Fingerprint, target: int) -> list[float]:
    """Sizes well under the smallest labelled lesion, and under any node that one would contour."""
    found = [facts for case in fingerprint.cases if (facts := case.targets[target])]
    smallest = min((facts.smallest_component_mm3 for facts in found), default=0.0)
    sizes = {min(share * smallest, LARGEST_SPECK_MM3) for share in SHARES_OF_SMALLEST_LESION}
    return sorted(size for size in sizes if size > np.prod(fingerprint.median_spacing))
