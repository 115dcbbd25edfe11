"""Which cases come from one patient."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from autogtv.fingerprint import CaseFacts

Groups = tuple[tuple[str, ...], ...]

_VISIT = re.compile(
    r"(.*?\d.*?)[-_. ]+(?:(?:ses|session|scan|study|visit|tp|t|v|fx|fraction|week|wk|w|day|frame"
    r"|phase|ct|plan)[-_. ]?\d+|ses-\w+|(?:pre|mid|post)(?:rt)?|baseline|follow-?up\d*"
    r"|re(?:scan|plan|sim)\d*|(?:19|20)\d\d-?[01]\d-?[0-3]\d)",
    re.IGNORECASE,
)
MAX_GUESSED_VISITS = 10


def patients_from_names(names: Sequence[str]) -> dict[str, str]:
    """``HN07_scan1`` and ``HN07_week3`` are visits of ``HN07``."""
    guesses = {name: found[1] if (found := _VISIT.fullmatch(name)) else name for name in names}
    patients = set(guesses.values())
    # In ``site1_scan001`` to ``site1_scan200`` the number tells patients apart, not visits.
    plausible = len(patients) > 1 and len(patients) * MAX_GUESSED_VISITS >= len(names)
    return guesses if plausible else {}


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
