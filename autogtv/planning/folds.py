"""Cross-validation folds."""

import numpy as np

from autogtv.fingerprint import Fingerprint
from autogtv.io.datasets import SPLITS_FILE
from autogtv.plan import Fold

FOLD_SEED = 0


def plan_folds(fingerprint: Fingerprint, wanted: int) -> tuple[tuple[Fold[str], ...], str]:
    """The same for every configuration of a data set, so that their scores can be paired."""
    if fingerprint.splits:
        return fingerprint.splits, f"as given in {SPLITS_FILE}"
    patients = len(fingerprint.patients)
    count = min(wanted, patients)
    if count < 2:
        return (), "one patient cannot be split: train fold 'all'"
    names = np.array([case.name for case in fingerprint.cases])
    patient_of = {name: n for n, group in enumerate(fingerprint.patients) for name in group}
    groups = np.array([patient_of[name] for name in names])
    volumes = [case.target_volume_mm3 for case in fingerprint.cases]
    # Each stratum is a run of cases of like size, just long enough to give one to every fold.
    rank = np.argsort(np.argsort(volumes, kind="stable"))
    strata = rank * (len(names) // count) // len(names)
    from sklearn.model_selection import StratifiedGroupKFold  # Slow to import.

    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=FOLD_SEED)
    folds = tuple(
        Fold[str](train=tuple(names[train].tolist()), val=tuple(names[val].tolist()))
        for train, val in splitter.split(names, strata, groups)
        if len(train) and len(val)
    )
    reason = (
        f"{len(names)} cases of {patients} patients, grouped by patient, stratified by target size"
    )
    return folds, reason + f"; too few patients for {wanted} folds" * (len(folds) < wanted)
