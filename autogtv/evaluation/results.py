"""Scoring label files, and summing up the scores of a folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from autogtv.errors import InputError, ProblemsError
from autogtv.evaluation.metrics import (
    DEFAULT_TOLERANCE_MM,
    Metrics,
    lesion_metrics,
    measure,
    measure_overlap,
    ratio,
)
from autogtv.evaluation.packing import Pair
from autogtv.evaluation.statistics import Paired, Spread, defined_mean, paired, spread
from autogtv.geometry import Grid, as_xyz
from autogtv.io.labels import is_on_grid, read_labels
from autogtv.parallel import map_cases
from autogtv.targets import Target, declared

COMPARED = (
    "Dice",
    "HD",
    "HD95",
    "MSD",
    "CentroidShift",
    "SurfaceDice",
    "AddedPathLength",
    "LesionF1",
)


@dataclass(frozen=True)
class CaseResult:
    """``metrics`` are by target name."""

    reference_file: Path
    prediction_file: Path
    grid: Grid
    metrics: dict[str, Metrics]


@dataclass(frozen=True)
class Results:
    """The scores of one folder of predictions, by case. Without a tolerance, only overlap."""

    targets: tuple[Target, ...]
    cases: dict[str, CaseResult]
    tolerance_mm: float | None

    @property
    def metric_names(self) -> list[str]:
        return list(next(iter(self.cases.values())).metrics[self.targets[0].name])

    def values(self, target: str, metric: str, cases: Sequence[str] | None = None) -> list[float]:
        names = self.cases if cases is None else cases
        return [self.cases[name].metrics[target][metric] for name in names]

    def spread(self, target: str, metric: str) -> Spread:
        return spread(self.values(target, metric))

    def aggregated(self, target: str) -> Metrics:
        """Over all cases at once, so that cases without the target count too. Dice is HECKTOR's."""

        def total(metric: str) -> float:
            return sum(value for value in self.values(target, metric) if not np.isnan(value))

        dice = ratio(2 * total("VolumeOverlap"), total("VolumeRef") + total("VolumePred"))
        if self.tolerance_mm is None:
            return {"Dice": dice}
        lesions = lesion_metrics(total("LesionsRef"), total("LesionsPred"), total("LesionsHit"))
        return {"Dice": dice, **lesions}

    def by_patient(self, patients: Iterable[Sequence[str]]) -> "Results":
        """One entry for each patient, with the means of their scans, which are not independent."""
        merged = {}
        for group in patients:
            if own := [name for name in group if name in self.cases]:
                metrics = {
                    t.name: {
                        m: defined_mean(self.values(t.name, m, own)) for m in self.metric_names
                    }
                    for t in self.targets
                }
                merged[group[0]] = replace(self.cases[own[0]], metrics=metrics)
        return replace(self, cases=merged)

    def compared_with(self, other: "Results", target: str, metric: str) -> Paired:
        shared = [name for name in self.cases if name in other.cases]
        return paired(self.values(target, metric, shared), other.values(target, metric, shared))


def score_files(
    folders: Mapping[str, Mapping[str, tuple[Path, Path]]],
    targets: Sequence[Target] | None,
    tolerance_mm: float | None = DEFAULT_TOLERANCE_MM,
    unknown: Mapping[str, Sequence[str]] | None = None,
    ignore: Target | None = None,
) -> dict[str, Results]:
    """Each of ``folders`` gives (reference, prediction) by case.

    Without ``targets``, every label value that occurs is one. The targets that are ``unknown``
    in a case have no scores, and voxels where the reference has ``ignore`` do not count.
    """
    jobs = [(folder, name) for folder, pairs in folders.items() for name in pairs]

    def score(job: tuple[str, str]) -> CaseResult | str:
        try:
            return _score_pair(*folders[job[0]][job[1]], targets, tolerance_mm, ignore)
        except InputError as error:
            return f"case {job[1]}: {error}"

    outcomes = dict(zip(jobs, map_cases(score, jobs, "scoring"), strict=True))
    scored = {job: result for job, result in outcomes.items() if isinstance(result, CaseResult)}
    if problems := [outcome for outcome in outcomes.values() if isinstance(outcome, str)]:
        raise ProblemsError("the evaluation", dict.fromkeys(problems))
    if targets is None:
        values = {int(name) for result in scored.values() for name in result.metrics}
        targets = [_plain_target(value) for value in sorted(values or {1})]
    nothing = Pair.whole(*np.zeros((2, 1, 1, 1), bool))
    for (_, case), result in scored.items():
        for name in (unknown or {}).get(case, ()):
            result.metrics[name] = dict.fromkeys(result.metrics[name], np.nan)
        for name in {target.name for target in targets} - set(result.metrics):
            result.metrics[name] = _measure(nothing, result.grid, tolerance_mm)
    return {
        folder: Results(tuple(targets), {n: scored[folder, n] for n in pairs}, tolerance_mm)
        for folder, pairs in folders.items()
    }


def comparisons(results: Mapping[str, Results]) -> list[dict[str, Any]]:
    """A row for each pair of folders, target and metric."""
    return [
        {"first": first, "second": second, "target": target.name, "metric": metric}
        | asdict(results[first].compared_with(results[second], target.name, metric))
        for first, second in combinations(results, 2)
        for target in results[first].targets
        for metric in COMPARED
        if metric in results[first].metric_names
    ]


def _measure(masks: Pair, grid: Grid, tolerance: float | None) -> Metrics:
    if tolerance is None:
        return measure_overlap(masks.reference, masks.predicted, grid)
    return measure(masks, grid, tolerance)


def _plain_target(value: int) -> Target:
    return Target(name=str(value), values=(value,), written_as=value)


def _score_pair(
    reference_file: Path,
    prediction_file: Path,
    targets: Sequence[Target] | None,
    tolerance: float | None,
    ignore: Target | None,
) -> CaseResult:
    allowed = declared(targets, ignore) if targets else None
    volumes = [read_labels(path, allowed) for path in (reference_file, prediction_file)]
    grid, other = (volume.grid.axial() for volume in volumes)
    if other.shape != grid.shape:
        raise InputError(
            f"{prediction_file} has {as_xyz(other.shape)} voxels and its reference "
            f"{as_xyz(grid.shape)}. Resample it onto the reference's grid."
        )
    if not is_on_grid(grid, other):
        raise InputError(
            f"{prediction_file} lies {grid.distance_to(other):.1f} mm from its reference. It was "
            "probably saved without its header."
        )
    arrays = [volume.axial().array for volume in volumes]
    if ignore:
        ignored = ignore.mask(arrays[0])
        arrays = [np.where(ignored, 0, array) for array in arrays]
    pair = Pair.whole(*arrays).packed()
    if targets is None:
        values = np.union1d(*(labels[labels != 0] for labels in (pair.reference, pair.predicted)))
        targets = [_plain_target(int(value)) for value in values]
    metrics = {t.name: _measure(pair.masks(t), grid, tolerance) for t in targets}
    return CaseResult(reference_file, prediction_file, grid, metrics)
