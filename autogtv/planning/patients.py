"""Which cases come from one patient."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from autogtv.console import log
from autogtv.fingerprint import CaseFacts

Groups = tuple[tuple[str, ...], ...]

_SURE_VISIT = (
    r"(?:ses|session|visit|tp|fx|fraction|week|wk|day)[-_. ]?\d+|ses-\w+|(?:pre|mid|post)(?:rt)?"
    r"|baseline|follow-?up\d*|re(?:scan|plan|sim)\d*|(?:19|20)\d\d-?[01]\d-?[0-3]\d"
)
_LIKELY_VISIT = r"(?:scan|study|t|v|w|frame|phase|(?:cb)?ct|plan)[-_. ]?\d+"
MAX_LIKELY_VISITS = 10


def patients_from_names(names: Sequence[str]) -> dict[str, str]:
    """``HN07_scan1`` and ``HN07_week3`` are visits of ``HN07``."""

    def without(visit: str) -> dict[str, str]:
        pattern = re.compile(rf"(.*?\d.*?)[-_. ]+(?:{visit})", re.IGNORECASE)
        return {name: found[1] if (found := pattern.fullmatch(name)) else name for name in names}

    sure, likely = without(_SURE_VISIT), without(f"{_SURE_VISIT}|{_LIKELY_VISIT}")
    patients = len(set(likely.values()))
    # In ``site1_scan001`` to ``site1_scan200`` the number tells patients apart, not visits.
    if likely == sure or (patients > 1 and patients * MAX_LIKELY_VISITS >= len(names)):
        return likely
    log.warning(
        f"names such as {names[-1]} are taken to be different patients. If they are scans of one, "
        "list the patients in cases.csv, or validation scores will be too high."
    )
    return sure


def group_cases(cases: Sequence[CaseFacts], patients: Mapping[str, str]) -> Groups:
    """Joins cases that have the same patient, or the same voxels in any channel."""
    sharing = defaultdict(list)
    for case in cases:
        sharing["patient", patients.get(case.name, case.name)].append(case.name)
        for image in case.images:
            if image.units:
                sharing["voxels", image.voxel_digest].append(case.name)
    group_of = {case.name: frozenset([case.name]) for case in cases}
    for names in sharing.values():
        joined = frozenset().union(*(group_of[name] for name in names))
        group_of.update(dict.fromkeys(joined, joined))
    return tuple(sorted(tuple(sorted(group)) for group in set(group_of.values())))
