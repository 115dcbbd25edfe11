"""Which series serve as the channels, and which one is contoured. Nothing here guesses."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar

from autogtv.dicom.outlines import Outlines
from autogtv.dicom.patient import Patient
from autogtv.dicom.series import Part, Series
from autogtv.errors import IncompleteError, InputError
from autogtv.io.datasets import some
from autogtv.plan import Modality

_VARIANTS = (
    r"flair|stir|spir|spair|dixon|\+ ?c|(?<![a-z])(?:fs|fatsat|gd|gado?|km|ce|post)(?![a-z])"
)

PartT = TypeVar("PartT", bound=Part)


@dataclass(frozen=True)
class Wanted:
    """A channel that a series is looked for."""

    name: str
    modality: Modality


def matches(name: str, pattern: str) -> bool:
    """In any letter case. Only ``*`` and ``?`` are special, since names often hold brackets."""
    return fnmatchcase(name.casefold(), pattern.strip().casefold().replace("[", "[[]"))


@dataclass(frozen=True)
class Chooser:
    """``wishes`` are what --series gave: ``PATTERN`` breaks ties, ``CHANNEL=PATTERN`` must hold.

    ``favoured`` are groups of series UIDs. The first that has a candidate shuts the others out.
    """

    patient: Patient
    wishes: Sequence[str] = ()
    favoured: Sequence[Collection[str]] = ()

    def one(self, parts: Sequence[PartT], role: str) -> PartT:
        parts = self.wished(parts)
        if len(parts) > 1:
            names = [str(part) for part in parts]
            if len(set(names)) < len(names):
                raise InputError(f"{some(p.path for p in parts)} differ, under one UID. Keep one.")
            raise InputError(
                f"{role} could be {' or '.join(names)}. Choose one with --series, by its "
                "description, number or UID."
            )
        return parts[0]

    def wished(self, parts: Sequence[PartT]) -> Sequence[PartT]:
        """A patient's own wishes come last, and count first."""
        for wish in reversed(self.wishes):
            parts = [part for part in parts if _answers(part, wish)] or parts
        return parts

    def asked_for(self, sets: Sequence[Outlines]) -> Sequence[Outlines]:
        """Those that a wish names which cannot be meant for an image."""
        images = self.patient.series
        own = [wish for wish in self.wishes if not any(_answers(s, wish) for s in images)]
        return [
            o for o in Chooser(self.patient, own).wished(sets) if any(_answers(o, w) for w in own)
        ]

    def candidates(self, channel: Wanted) -> Sequence[Series]:
        found = [s for s in self.patient.series if channel.modality in (s.modality, "other")]
        demands = [w.partition("=") for w in self.wishes]
        patterns = [p for name, sign, p in demands if sign and matches(channel.name, name)]
        if not patterns and channel.modality == "other":
            raise InputError(
                f"the name {channel.name!r} does not say whether it is CT, PET or MR. Give its "
                f"series with --series {channel.name}=DESCRIPTION."
            )
        # One MR sequence cannot stand in for another.
        words = set(re.findall(r"[a-z0-9]+", channel.name.lower())) - {"mr", "mri"}
        needed = patterns[-1:] or [f"*{word}*" for word in words if channel.modality == "MR"]
        fitting = [s for s in found if all(_answers(s, pattern) for pattern in needed)]
        if not patterns and channel.modality == "MR" and words:
            fitting = [s for s in fitting if _variants(s.description) <= _variants(channel.name)]
        if usable := [series for series in fitting if series.is_usable]:
            wished = self.wished(usable)
            groups = ([s for s in wished if s.series_uid in uids] for uids in self.favoured)
            return next(filter(None, groups), wished)
        if fitting:
            raise IncompleteError(f"{fitting[0]} is not attenuation-corrected. Export one that is.")
        advice = f" If one is it, give --series {channel.name}=DESCRIPTION." * bool(found)
        there = some(self.patient.series) or "no image series"
        raise IncompleteError(f"there is no {channel.name} series. Found: {there}.{advice}")

    def channels(self, wanted: Sequence[Wanted], grid: Series) -> list[Series]:
        chosen = []
        for channel in wanted:
            found = self.candidates(channel)
            beside = [s for s in found if s.frame_of_reference == grid.frame_of_reference]
            chosen.append(grid if grid in found else self.one(beside or found, channel.name))
        if len(set(chosen)) < len(chosen):
            raise InputError("two channels would be one series. Give --series CHANNEL=DESCRIPTION.")
        return chosen

    def grid(self, channel: Wanted, drawn_on: Sequence[Series] = ()) -> Series:
        """The series to contour on. ``drawn_on`` are those that already have contours."""
        found = self.candidates(channel)
        frames = {series.frame_of_reference for series in drawn_on}
        preferred = (
            [series for series in found if series in drawn_on]
            or [series for series in found if series.frame_of_reference in frames]
            or self._after_the_pet(found)
        )
        return self.one(preferred or found, channel.name)

    def planning_series(self, wanted: Sequence[Wanted], fallback: Wanted) -> Series:
        """The planning CT, even for a model that reads no CT. Without one, ``fallback``."""
        channel = next((channel for channel in wanted if channel.modality == "CT"), None)
        if channel is None and any(series.modality == "CT" for series in self.patient.series):
            channel = Wanted("CT", "CT")
        patient, channel = self.patient, channel or fallback
        found = self.candidates(channel)
        drawn = {
            outlines: own
            for outlines in patient.theirs
            if (own := [s for s in found if s.series_uid in outlines.referenced_series])
        }
        best = max(map(patient.standing, drawn), default=0)
        named = {s for o, own in drawn.items() if patient.standing(o) == best for s in own}
        # A draft may be a reader's outline on the PET's own CT, so it must agree with the dates.
        likely = named if best else named | set(self._after_the_pet(found))
        return self.one([series for series in found if series in likely] or found, channel.name)

    def anatomy_beside(self, series: Series) -> Series | None:
        """What to register in place of a PET: the longest CT that was taken with it."""
        if series.modality != "PET":
            return series
        beside = [s for s in self.patient.series if s.modality == "CT" and _together(s, series)]
        return max(beside, key=_length, default=None)

    def _after_the_pet(self, found: Sequence[Series]) -> list[Series]:
        """The CTs that were not taken with a PET. None, if one of them is older than such a CT."""
        pets = [series for series in self.patient.series if series.modality == "PET"]
        own = [s for s in found if s.modality == "CT" and any(_together(s, pet) for pet in pets)]
        apart = [series for series in found if series not in own and own]
        older = any("" < other.date < series.date for other in apart for series in own)
        return [] if older else apart


def _variants(description: str) -> set[str]:
    """Words for what gives an MR sequence another contrast."""
    return set(re.findall(_VARIANTS, description.lower()))


def _answers(part: Part, pattern: str) -> bool:
    return any(matches(handle, pattern) for handle in part.handles)


def _together(first: Series, second: Series) -> bool:
    return first.frame_of_reference == second.frame_of_reference


def _length(series: Series) -> float:
    return series.stack.grid.extent[0] if series.is_sound else 0.0
