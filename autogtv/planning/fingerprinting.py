"""One pass over a data set that describes it and finds all of its problems."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from math import prod

import numpy as np

from autogtv.console import log
from autogtv.errors import InputError, ProblemsError
from autogtv.fingerprint import (
    PERCENTILES,
    CaseFacts,
    ChannelSummary,
    Fingerprint,
    TargetSummary,
    frequency_of,
)
from autogtv.geometry import floats, ints
from autogtv.io.cases import Case
from autogtv.io.datasets import SPLITS_FILE, Dataset, some
from autogtv.io.images import read_grid
from autogtv.machine import GB, main_memory_gb
from autogtv.parallel import MAX_THREADS, map_cases
from autogtv.plan import Fold, Units
from autogtv.planning.case_facts import examine_case
from autogtv.planning.freshness import data_digest
from autogtv.planning.holdout import held_out_cases
from autogtv.planning.patients import group_cases, patients_from_names
from autogtv.preprocessing.units import describe_units, modality_from_name

BYTES_PER_VOXEL_READ = 16


def take_fingerprint(
    dataset: Dataset, holdout: str = "", drawn: Collection[str] = (), incomplete: Sequence[str] = ()
) -> Fingerprint:
    """``drawn`` are the cases that the same ``holdout`` set aside before."""

    def examine(case: Case) -> CaseFacts | tuple[str, ...]:
        try:
            return examine_case(dataset, case, incomplete)
        except ProblemsError as error:
            return error.problems

    outcomes = map_cases(examine, dataset.cases, "checking", cases_at_once(dataset.cases))
    cases = [outcome for outcome in outcomes if isinstance(outcome, CaseFacts)]
    problems = [*dataset.problems]
    problems += [text for outcome in outcomes if isinstance(outcome, tuple) for text in outcome]
    problems += _mixed_units(dataset, cases)
    problems += _leaking_splits(dataset, cases)
    if problems:
        raise ProblemsError(str(dataset.folder), problems)

    groups = group_cases(cases, dataset.patients or patients_from_names([c.name for c in cases]))
    tested = held_out_cases(dataset, cases, groups, holdout, drawn)
    digest = data_digest(dataset, cases, tested, incomplete)
    held_out = tuple(case for case in cases if case.name in tested)
    cases = [case for case in cases if case.name not in tested]
    if problems := list(_absent_data(cases)):
        raise ProblemsError(str(dataset.folder), problems)
    labelled_images = [case.images[case.grid_channel] for case in cases]
    return Fingerprint(
        name=dataset.name,
        folder=dataset.folder,
        data_digest=digest,
        median_spacing=floats(np.median([image.spacing for image in labelled_images], axis=0)),
        median_shape=ints(np.median([image.shape for image in labelled_images], axis=0)),
        channels=tuple(_channel(name, n, cases) for n, name in enumerate(dataset.channels)),
        targets=dataset.targets,
        target_summaries=tuple(_target(t.name, n, cases) for n, t in enumerate(dataset.targets)),
        patients=tuple(group for group in groups if group[0] not in tested),
        splits=_without(dataset.splits, tested),
        cases=tuple(cases),
        holdout=holdout,
        incomplete=tuple(incomplete),
        ignore=dataset.ignore,
        held_out=held_out,
        held_out_patients=tuple(group for group in groups if group[0] in tested),
    )


def cases_at_once(cases: Sequence[Case]) -> int:
    """As many as half of the memory holds of the largest."""
    sizes = {path: path.stat().st_size for case in cases for path in case.files if path.is_file()}
    try:
        largest = read_grid(max(sizes, key=sizes.__getitem__))
    except (InputError, ValueError):
        return 1
    need = prod(largest.shape) * max(len(case.files) for case in cases) * BYTES_PER_VOXEL_READ
    return min(MAX_THREADS, int(main_memory_gb() * GB / 2 / need))


def _without(splits: Sequence[Fold[str]], names: set[str]) -> tuple[Fold[str], ...]:
    """A fold that loses a whole side, as a held-out centre's own fold does, is dropped."""
    folds = []
    for fold in splits:
        train, val = (tuple(n for n in side if n not in names) for side in (fold.train, fold.val))
        if train and (val or not fold.val):
            folds.append(Fold[str](train=train, val=val))
    return tuple(folds)


def _usual_units(number: int, cases: Sequence[CaseFacts]) -> Units:
    counts = Counter(units for case in cases if (units := case.images[number].units))
    return counts.most_common(1)[0][0] if counts else "arbitrary"


def _mixed_units(dataset: Dataset, cases: Sequence[CaseFacts]) -> Iterator[str]:
    for number, name in enumerate(dataset.channels):
        usual, modality = _usual_units(number, cases), modality_from_name(name)
        for case in cases:
            if (units := case.images[number].units) and units != usual:
                yield (
                    f"case {case.name}: {name} seems to be in {describe_units(units, modality)}, "
                    f"and in other cases in {describe_units(usual, modality)}. Check the order "
                    "of the channels, or convert all cases to one unit."
                )


def _absent_data(cases: Sequence[CaseFacts]) -> Iterator[str]:
    if not any(any(case.targets) for case in cases):
        yield "every label file is empty, so there is nothing to learn."
    if not any(image.units for case in cases for image in case.images):
        yield "every image is constant, so there is nothing to learn from."


def _leaking_splits(dataset: Dataset, cases: Sequence[CaseFacts]) -> Iterator[str]:
    groups = [set(group) for group in group_cases(cases, dataset.patients) if len(group) > 1]
    for number, fold in enumerate(dataset.splits):
        for group in groups:
            if group.intersection(fold.train) and group.intersection(fold.val):
                yield (
                    f"{SPLITS_FILE}: fold {number} has one patient or scan on both sides "
                    f"({some(sorted(group))}). Mend the file, or remove it to have folds planned."
                )


def _channel(name: str, number: int, cases: Sequence[CaseFacts]) -> ChannelSummary:
    images = [case.images[number] for case in cases]
    units, modality = _usual_units(number, cases), modality_from_name(name)
    blank = [case.name for case in cases if case.images[number].units is None]
    if blank:
        log.warning(f"{name} is constant in {some(blank)}, and tells the model nothing there.")
    in_target = [image.target_values for image in images if image.target_values]
    return ChannelSummary(
        name=name,
        modality="CT" if (modality, units) == ("other", "HU") else modality,
        units=units,
        blank_share=len(blank) / len(cases),
        values=tuple(np.median([image.values for image in images], axis=0).tolist()),
        target_values=tuple(np.median(in_target, axis=0).tolist()) if in_target else (),
    )


def _target(name: str, number: int, cases: Sequence[CaseFacts]) -> TargetSummary:
    found = [facts for case in cases if (facts := case.targets[number])]
    if not found:
        log.warning(f"label {name} never occurs, so the model will not learn to contour it.")
    volumes = [facts.volume_mm3 for facts in found] or [0.0]
    components = [facts.components for facts in found] or [0]
    return TargetSummary(
        name=name,
        frequency=frequency_of(name, number, cases),
        volumes_mm3=tuple(np.percentile(volumes, PERCENTILES).round(1).tolist()),
        median_components=float(np.median(components)),
        most_components=max(components),
    )
