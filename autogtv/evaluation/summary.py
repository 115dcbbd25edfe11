"""Results as nnU-Net's summary.json, and as rows of a table."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from autogtv.evaluation.results import Results
from autogtv.evaluation.statistics import defined_mean
from autogtv.targets import Target

FORMAT_VERSION = 1


def summary(results: Results, regions: Collection[str]) -> dict[str, Any]:
    """``regions`` are the targets that dataset.json gives as lists; nnU-Net keys them as tuples."""

    def key(target: Target) -> str:
        return str(target.values if target.name in regions else target.values[0])

    keys = {key(target): target.name for target in results.targets}
    spreads = {
        label: {metric: results.spread(name, metric) for metric in results.metric_names}
        for label, name in keys.items()
    }
    means = {label: {m: s.mean for m, s in found.items()} for label, found in spreads.items()}
    return {
        "format_version": FORMAT_VERSION,
        "foreground_mean": {
            metric: defined_mean([mean[metric] for mean in means.values()])
            for metric in results.metric_names
        },
        "mean": means,
        "labels": keys,
        "surface_dice_tolerance_mm": results.tolerance_mm,
        "aggregated": {label: results.aggregated(name) for label, name in keys.items()},
        "statistics": {
            label: {metric: asdict(found) for metric, found in by_metric.items()}
            for label, by_metric in spreads.items()
        },
        "metric_per_case": [
            {
                "reference_file": str(case.reference_file),
                "prediction_file": str(case.prediction_file),
                "metrics": {label: case.metrics[name] for label, name in keys.items()},
            }
            for case in results.cases.values()
        ],
    }


def case_rows(results: Results) -> list[dict[str, Any]]:
    return [
        {"case": name, "target": target.name, **case.metrics[target.name]}
        for name, case in results.cases.items()
        for target in results.targets
    ]
