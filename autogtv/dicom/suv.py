"""Body-weight SUV from each of the units that PET is stored in."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from pydantic import PositiveFloat
from pydicom import Dataset

from autogtv.dicom.decay import remaining_share
from autogtv.dicom.files import items, text
from autogtv.dicom.frames import Frame
from autogtv.documents import Record
from autogtv.errors import InputError
from autogtv.geometry import Array

GRAMS_FROM = 1000
MBQ_BELOW = 10_000
METRES_BELOW = 3
PHILIPS_TO_BQML, PHILIPS_TO_SUV = 0x70531009, 0x70531000
_STATED = {"weight_kg": "PatientWeight", "height_cm": "PatientSize"}
_CODED_UNITS = {
    "Bq/ml": ("BQML", ""),
    "g/ml{SUVbw}": ("GML", "BW"),
    "g/ml{SUVlbm}": ("GML", "LBM"),
    "g/ml{SUVlbm(James128)}": ("GML", "LBMJAMES128"),
    "g/ml{SUVlbm(Janma)}": ("GML", "LBMJANMA"),
    "g/ml{SUVibw}": ("GML", "IBW"),
    "cm2/ml{SUVbsa}": ("CM2ML", ""),
}


class Measures(Record):
    """What the user gives in place of the files' own values."""

    weight_kg: PositiveFloat | None = None
    height_cm: PositiveFloat | None = None
    dose_mbq: PositiveFloat | None = None


def is_attenuation_corrected(frame: Frame) -> bool:
    return "ATTN" in frame.text("CorrectedImage") or frame.text("AttenuationCorrected") == "YES"


def suv_factors(frames: Sequence[Frame], given: Measures) -> Array:
    """For each frame, what turns its rescaled values into SUV."""
    return np.array([_factor(frame, given) for frame in frames])


def _factor(frame: Frame, given: Measures) -> float:
    units, kind = frame.text("Units"), frame.text("SUVType")
    if not units and (coded := frame.get("MeasurementUnitsCodeSequence")):
        code = text(coded[0], "CodeValue") or text(coded[0], "LongCodeValue")
        units, kind = _CODED_UNITS.get(code, (code, ""))
    if units == "BQML":
        return _from_activity(frame, given)
    # What the scanner worked out is undone with the values that it used, and done again with ours.
    used = given.changed(**{name: None for name, key in _STATED.items() if frame.number(key) > 0})
    if units == "GML" and kind in ("", "BW"):
        return _corrected(frame, given, used)
    if units == "GML":
        mass = _reference_mass(frame, used, kind)
        return _weight(frame, used) / mass * _corrected(frame, given, used)
    if units == "CM2ML":
        weight = _weight(frame, used)
        surface = 0.007184 * _height(frame, used) ** 0.725 * weight**0.425
        return float(weight / (10 * surface) * _corrected(frame, given, used))
    if units == "CNTS" and "PHILIPS" in frame.text("Manufacturer").upper():
        if to_activity := _private_number(frame, PHILIPS_TO_BQML):
            return to_activity * _from_activity(frame, given)
        if to_suv := _private_number(frame, PHILIPS_TO_SUV):
            return to_suv * _corrected(frame, given, used)
    raise InputError(
        f"the PET is in units of {units or 'no stated kind'}, which cannot be turned into SUV. "
        "Export it in Bq/ml or SUV."
    )


def _corrected(frame: Frame, given: Measures, used: Measures) -> float:
    """What the overrides change in an SUV that the scanner worked out."""
    factor = given.weight_kg / _weight(frame, used) if given.weight_kg else 1.0
    return factor * (_dose_mbq(frame) / given.dose_mbq or 1.0) if given.dose_mbq else factor


def _from_activity(frame: Frame, given: Measures) -> float:
    dose = 1e6 * _required(given.dose_mbq or _dose_mbq(frame), "injected dose", "dose_MBq")
    return 1000 * _weight(frame, given) / (dose * remaining_share(frame, _tracer(frame)))


def _tracer(frame: Frame) -> Dataset:
    tracers = items(frame.header, "RadiopharmaceuticalInformationSequence") or [Dataset()]
    if len(tracers) > 1:
        raise InputError("the PET names several tracers, so its SUV is unknown. Export it in SUV.")
    return tracers[0]


def _dose_mbq(frame: Frame) -> float:
    stated = float(_tracer(frame).get("RadionuclideTotalDose") or 0)
    return stated if stated < MBQ_BELOW else stated / 1e6


def _weight(frame: Frame, given: Measures) -> float:
    stated = frame.number("PatientWeight")
    weight = given.weight_kg or (stated / 1000 if stated >= GRAMS_FROM else stated)
    return _required(weight, "weight", "weight_kg")


def _height(frame: Frame, given: Measures) -> float:
    stated = frame.number("PatientSize")
    height = given.height_cm or (stated * 100 if stated < METRES_BELOW else stated)
    return _required(height, "height", "height_cm")


def _required(value: float, name: str, column: str) -> float:
    if not value > 0:
        raise InputError(
            f"the PET gives no {name}, so its SUV is unknown. Give it in a table with the columns "
            f"patient and {column}, with --patients."
        )
    return value


def _reference_mass(frame: Frame, given: Measures, kind: str) -> float:
    weight, height = _weight(frame, given), _height(frame, given)
    ratio, bmi = (weight / height) ** 2, weight / (height / 100) ** 2
    by_kind = {
        "LBM": (1.10 * weight - 120 * ratio, 1.07 * weight - 148 * ratio),
        "LBMJAMES128": (1.10 * weight - 128 * ratio, 1.07 * weight - 148 * ratio),
        "LBMJANMA": (9270 * weight / (6680 + 216 * bmi), 9270 * weight / (8780 + 244 * bmi)),
        "IBW": (48 + 1.06 * (height - 152), 45.5 + 0.91 * (height - 152)),
    }
    if kind not in by_kind:
        raise InputError(f"the PET is in SUV of type {kind}, which is not known. Export Bq/ml.")
    male, female = by_kind[kind]
    mass = {"M": male, "F": female, "O": fmean([male, female])}.get(frame.text("PatientSex"))
    if mass is None or mass <= 0:
        raise InputError(
            f"the PET is in SUV of type {kind}, which the patient's sex, weight and height in it "
            "do not suffice to undo. Export it in Bq/ml."
        )
    return mass


def _private_number(frame: Frame, tag: int) -> float:
    """Without its private creator, an element comes as bytes."""
    value = frame.get(tag) or 0
    return float(value.strip(b" \0") or 0) if isinstance(value, bytes) else float(value)
