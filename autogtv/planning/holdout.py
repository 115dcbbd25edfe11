"""Setting test patients aside, before anything is learned from the cases."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from autogtv.errors import InputError
from autogtv.fingerprint import CaseFacts
from autogtv.io.datasets import CASE_TABLE_FILE, Dataset
from autogtv.planning.patients import Groups

NO_HOLDOUT = "none"


def held_out_cases(
    dataset: Dataset,
    cases: Sequence[CaseFacts],
    patients: Groups,
    holdout: str,
    drawn: Collection[str],
) -> set[str]:
    """Those that the table marks as test, and those that ``holdout`` names, with their patients.

    ``holdout`` is a share of the patients, such as ``20%``, or centres with commas between them.
    A share is drawn once: ``drawn`` are the cases that it gave before.
    """
    names = {name for name, row in dataset.table.items() if row.held_out}
    if share := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", holdout.strip()):
        earlier = {case.name for case in cases if case.name in drawn}
        names |= earlier or _spread_over_sizes(cases, patients, float(share[1]) / 100)
    elif holdout.strip().lower() not in ("", NO_HOLDOUT):
        names |= _of_centres(dataset, holdout)
    held_out = {name for group in patients if names.intersection(group) for name in group}
    if len(held_out) == len(cases):
        raise InputError("every patient would be held out, and none left to train on.")
    return held_out


def _spread_over_sizes(cases: Sequence[CaseFacts], patients: Groups, share: float) -> set[str]:
    volumes = {case.name: case.target_volume_mm3 for case in cases}
    by_size = sorted(patients, key=lambda group: volumes[group[0]])
    count = min(len(patients), int(np.ceil(share * len(patients) - 1e-9)))
    return {by_size[int((n + 0.5) * len(patients) / count)][0] for n in range(count)}


def _of_centres(dataset: Dataset, holdout: str) -> set[str]:
    known = {row.centre for row in dataset.table.values() if row.centre}
    text = holdout.strip().casefold()
    wanted = {text} if text in known else {part.strip() for part in text.split(",")}
    if unknown := wanted - known:
        raise InputError(
            f"--holdout takes a share such as 20%, or centres from {CASE_TABLE_FILE} "
            f"({', '.join(sorted(known)) or 'it lists none'}), not {', '.join(sorted(unknown))}."
        )
    return {name for name, row in dataset.table.items() if row.centre in wanted}
