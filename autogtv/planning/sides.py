"""Targets that a mirror image would turn into one another."""

import re
from itertools import combinations

import numpy as np

from autogtv.fingerprint import Fingerprint, TargetFacts

_SIDE_WORDS = re.compile(r"[lr]|[lr]t|lft|rgt|(left|right).*|.*(left|right)|li|re|links|rechts")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Fewer cases than this fall on one side by chance too often.
MIN_CASES = 4
CONSISTENT_SHARE = 0.9
APART_IN_EXTENTS = 0.4


def named_for_a_side(name: str) -> bool:
    return any(_SIDE_WORDS.fullmatch(word.lower()) for word in _WORDS.findall(name))


def sided_targets(fingerprint: Fingerprint) -> tuple[str, ...]:
    """By name, or, whatever they are called, by lying to one side of another target or the body."""
    placed = placed_targets(fingerprint, axis=2)
    return tuple(
        t.name for t in fingerprint.targets if t.name in placed or named_for_a_side(t.name)
    )


def placed_targets(fingerprint: Fingerprint, axis: int) -> set[str]:
    """Targets that keep to one side, along ``axis``, of the body's centre or of another target."""
    columns = {
        target.name: [case.targets[number] for case in fingerprint.cases]
        for number, target in enumerate(fingerprint.targets)
    }
    placed = set()
    for name, column in columns.items():
        if _one_sided([_shift(facts, None, axis) for facts in column if facts]):
            placed.add(name)
    for first, second in combinations(columns, 2):
        pairs = zip(columns[first], columns[second], strict=True)
        if _one_sided([_shift(a, b, axis) for a, b in pairs if a and b]):
            placed |= {first, second}
    return placed


def _shift(facts: TargetFacts, other: TargetFacts | None, axis: int) -> float:
    distance = facts.offset_mm[axis] - (other.offset_mm[axis] if other else 0.0)
    return distance / max(facts.extent_mm[axis], (other or facts).extent_mm[axis])


def _one_sided(shifts: list[float]) -> bool:
    if len(shifts) < MIN_CASES:
        return False
    usual = float(np.median(shifts))
    agreeing = np.mean(np.sign(shifts) == np.sign(usual))
    return bool(abs(usual) > APART_IN_EXTENTS and agreeing >= CONSISTENT_SHARE)
