"""What an ROI's name says of it, and the rules by which ROIs become targets."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from unicodedata import normalize

from autogtv.dicom.outlines import Roi
from autogtv.dicom.writing import check_name
from autogtv.errors import InputError
from autogtv.intake.choosing import matches
from autogtv.io.case_table import NAME_SEPARATOR
from autogtv.io.cases import case_name

Meaning = Literal["primary", "nodes", "CTV", "unclear", "aid", "other"]

MAX_TARGETS = 63
_AID_WORDS = "opti?|ring|old|copy|backup|te?mp|test|help|eval|crop|margin|exp|minus|avoid"
_START = r"^[^a-z]*(([lr]t?|left|right)[^a-z]+)?"
_MEANINGS: dict[Meaning, str] = {
    "aid": (
        rf"^_|^z+([^a-z]|[gcp]tv)|(^|[^a-z]|[gcp]tv[pnt]?)({_AID_WORDS})([^a-z]|$)"
        r"|(?<!\d)\+ *\d|\d *[cm]m([^a-z]|$)|[a-z]{3}.*- *[gc]tv"
    ),
    "unclear": r"gtv.*[+&]|[gcp]tv.*[gcp]tv",
    # Before the nodes: nx is the nasopharynx.
    "primary": rf"{_START}gtv[^a-z]*(nx|p|t|prim|primary|tumou?r)([^a-z]|$)",
    "nodes": rf"{_START}gtv[^a-z]*(n|nd|ln|nodes?|nodal)[lr]?([^a-z]|$)",
    "CTV": rf"{_START}ctv",
}
TARGET_MEANINGS = ("primary", "nodes", "CTV", "unclear")


def meaning_of(name: str) -> Meaning:
    name = name.strip().casefold()
    found = (meaning for meaning, pattern in _MEANINGS.items() if re.search(pattern, name))
    return next(found, "unclear" if re.search("[gc]tv", name) else "other")


def key_of(name: str) -> str:
    """The same for names that differ only in letter case or spaces."""
    return " ".join(normalize("NFKC", name).split()).casefold()


@dataclass(frozen=True)
class Rules:
    """By target: the ROI names or patterns that make it.

    ``listed`` are the keys of a table's names. A table holds no patterns, and a name that it lacks
    must not look like a target.
    """

    patterns: Mapping[str, Sequence[str]]
    listed: frozenset[str] | None = None

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]], listed: frozenset[str] | None = None) -> "Rules":
        """From (target, ROI). A target keeps the spelling that it has first."""
        names: dict[str, str] = {}
        patterns: dict[str, list[str]] = {}
        for target, pattern in pairs:
            name = names.setdefault(key_of(target).rstrip("."), case_name(target.strip()))
            reserved = name.lower() in ("", "background", "ignore") or NAME_SEPARATOR in name
            if reserved or not pattern.strip():
                raise InputError(f"'{target}={pattern}' is not usable. Give, say, GTV=GTV_primary.")
            check_name(name)
            patterns.setdefault(name, []).append(pattern)
        if len(patterns) > MAX_TARGETS:
            raise InputError(f"{len(patterns)} targets are given, and the limit is {MAX_TARGETS}.")
        return cls(patterns, listed)

    @classmethod
    def parse(cls, options: Sequence[str]) -> "Rules":
        """``GTV=GTVp,GTV_T*``, or just ``GTV`` for the ROI of that name."""
        pairs = []
        for option in options:
            target, sign, names = option.partition("=")
            names = names if sign else target
            # The whole too, since a name may hold a comma.
            pairs += [
                (target, name)
                for name in dict.fromkeys([names, *filter(str.strip, names.split(","))])
            ]
        return cls.of(pairs)

    def assign(self, rois: Sequence[Roi]) -> dict[str, list[Roi]]:
        """The targets that ``rois`` supply."""
        found = {t: [roi for roi in rois if self._takes(t, roi.name)] for t in self.patterns}
        return {target: own for target, own in found.items() if own}

    def passed_over(self, target: str, names: Iterable[str], *, by_meaning: bool) -> list[str]:
        """Of ROIs that no target took, those that fit ``target`` by pattern or by meaning."""
        meaning, patterns = meaning_of(target), self.patterns[target]
        return [
            name
            for name in names
            if any(matches(key_of(name), key_of(pattern)) for pattern in patterns)
            or (by_meaning and self.listed is None and meaning == meaning_of(name) != "other")
        ]

    def check_listed(self, rois: Sequence[Roi]) -> None:
        for roi in rois if self.listed is not None else ():
            if (
                key_of(roi.name) not in (self.listed or ())
                and meaning_of(roi.name) in TARGET_MEANINGS
            ):
                raise InputError(
                    f"the ROI {roi.name!r} may be a target, and is not in the table. Add a row for "
                    "it, with or without a target."
                )

    def _takes(self, target: str, name: str) -> bool:
        patterns = self.patterns[target]
        if any(key_of(name) == key_of(pattern) for pattern in patterns):
            return True
        meaning = meaning_of(name)
        for pattern in patterns if self.listed is None else ():
            aid = meaning == "aid" and meaning_of(pattern) != "aid"
            if aid or not matches(key_of(name), key_of(pattern)):
                continue
            if {meaning, meaning_of(target)} == {"primary", "nodes"}:
                raise InputError(
                    f"{pattern!r} would put the ROI {name!r}, which by its name is the {meaning}, "
                    f"into {target}. Give a narrower pattern, or the name itself."
                )
            return True
        return False
