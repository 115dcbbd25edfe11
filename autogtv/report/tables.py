"""The papers' table of metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autogtv.evaluation.results import Results
from autogtv.evaluation.statistics import Spread

PAPER_METRICS = {
    "Dice": "Dice",
    "MSD": "MSD (mm)",
    "HD95": "HD95 (mm)",
    "CentroidShift": "Centroid shift (mm)",
}
SMALL_TUMOUR_CM3 = 30.0


@dataclass(frozen=True)
class MetricRow:
    """``marks`` say, for each metric, whether it differs from that of the best model."""

    model: str
    patients: int
    spreads: dict[str, Spread]
    marks: dict[str, str]
    aggregated: dict[str, float]


def metric_rows(
    results: Mapping[str, Results], target: str, best: str, patients: Sequence[Sequence[str]]
) -> list[MetricRow]:
    rows, leader = [], results[best].by_patient(patients)
    for name, scores in results.items():
        pooled = scores.by_patient(patients)
        spreads = {metric: pooled.spread(target, metric) for metric in PAPER_METRICS}
        tests = {m: pooled.compared_with(leader, target, m).t_test_p for m in PAPER_METRICS}
        marks = {metric: "*" * ((p < 0.05) + (p < 0.01)) for metric, p in tests.items()}
        rows.append(MetricRow(name, len(pooled.cases), spreads, marks, scores.aggregated(target)))
    return rows


def case_dice(results: Results) -> dict[str, float]:
    """Each case's mean over its defined targets."""
    means = {}
    for name, case in results.cases.items():
        scores = [metrics["Dice"] for metrics in case.metrics.values()]
        if not np.isnan(scores).all():
            means[name] = float(np.nanmean(scores))
    return means


def best_of(results: Mapping[str, Results]) -> str:
    """By mean Dice on the cases that all have, where there are such."""
    scores = {name: case_dice(found) for name, found in results.items()}
    shared = set.intersection(*map(set, scores.values()))
    return max(
        scores, key=lambda name: np.mean([scores[name][c] for c in shared or scores[name]] or [0])
    )
