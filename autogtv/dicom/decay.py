"""How much of the injected activity is left at the time that a PET slice refers to."""

from datetime import datetime, time, timedelta, timezone
from math import exp, log

from pydicom import Dataset
from pydicom.valuerep import DA, DT, TM

from autogtv.dicom.files import as_text
from autogtv.dicom.frames import Frame
from autogtv.errors import InputError

SCAN_START_TAGS = {"SIEMENS": 0x00711022, "GE": 0x0009100D}
EARLIEST_SECONDS = -3600.0
TRUSTED_HALF_LIVES = 2.0
MAX_HALF_LIVES = 12.0
# A tracer that lasts longer is imaged days later, so the day of its injection cannot be inferred.
SAME_DAY_HALF_LIFE_SECONDS = 12 * 3600.0
MAX_INFERRED_SECONDS = 20 * 3600.0
DATE_AND_TIME_DIGITS = 10


def remaining_share(frame: Frame, tracer: Dataset) -> float:
    correction = frame.text("DecayCorrection") or {"YES": "START", "NO": "NONE"}.get(
        frame.text("DecayCorrected"), ""
    )
    if correction == "ADMIN":
        return 1.0
    half_life = float(tracer.get("RadionuclideHalfLife") or 0)
    if not half_life > 0:
        raise InputError("the PET gives no half-life, so its SUV is unknown. Export it again.")
    if correction not in ("START", "NONE"):
        raise InputError(f"the PET's DecayCorrection is {correction!r}, so its SUV is unknown.")
    rate = log(2) / half_life
    reference = _start(frame, rate) if correction == "START" else _middle(frame, rate)
    return exp(-rate * _seconds_since_injection(frame, tracer, reference, half_life))


def _start(frame: Frame, rate: float) -> datetime:
    maker = frame.text("Manufacturer").upper()
    is_ge = maker == "GE" or maker.startswith(("GE ", "GEMS", "GENERAL ELECTRIC"))
    # Private numbers mean something else to every other maker.
    tag = SCAN_START_TAGS.get("GE" if is_ge else "SIEMENS" if "SIEMENS" in maker else "")
    stated = frame.get("DecayCorrectionDateTime") or (tag and frame.get(tag))
    if start := _date_time(stated, frame):
        return start
    acquired = _acquired(frame)
    if (series := _time(frame.get("SeriesTime"))) and series == acquired.time():
        return acquired
    if frame.get("FrameReferenceTime") is None:
        raise InputError(
            "the PET does not say to what time it is decay-corrected. Export it again."
        )
    offset = timedelta(milliseconds=frame.number("FrameReferenceTime"))
    return (acquired if is_ge else _middle(frame, rate)) - offset


def _middle(frame: Frame, rate: float) -> datetime:
    """When the activity equals its mean over the frame."""
    milliseconds = frame.number("ActualFrameDuration", frame.number("FrameAcquisitionDuration"))
    if not milliseconds > 0:
        raise InputError("the PET gives no frame duration, so its SUV is unknown. Export it again.")
    decay = rate * milliseconds / 1000
    return _acquired(frame) + timedelta(seconds=log(decay / (1 - exp(-decay))) / rate)


def _acquired(frame: Frame) -> datetime:
    clock = _time(frame.get("AcquisitionTime"))
    if clock is None:
        stated = frame.get("FrameAcquisitionDateTime") or frame.get("AcquisitionDateTime")
        if acquired := _date_time(stated, frame):
            return acquired
        raise InputError("the PET gives no acquisition time, so its SUV is unknown.")
    dates = (frame.text(f"{name}Date") for name in ("Acquisition", "Series", "Study"))
    # With every date removed, any day serves: only the times of day are then compared.
    return datetime.combine(DA(next(filter(None, dates), "20000102").replace(".", "")), clock)


def _seconds_since_injection(
    frame: Frame, tracer: Dataset, reference: datetime, half_life: float
) -> float:
    injected = _date_time(tracer.get("RadiopharmaceuticalStartDateTime"), frame)
    if injected:
        seconds = (reference - injected).total_seconds()
        if EARLIEST_SECONDS <= seconds <= TRUSTED_HALF_LIVES * half_life:
            return seconds
        if half_life > SAME_DAY_HALF_LIFE_SECONDS:
            raise InputError(
                f"the PET was taken {seconds / 86400:.1f} days after its injection, by its dates. "
                "They may be wrong, and the SUV with them. Export it in SUV."
            )
    clock = _time(tracer.get("RadiopharmaceuticalStartTime"))
    if clock is None and injected:
        clock = injected.time()
    if clock is None:
        raise InputError("the PET gives no injection time, so its SUV is unknown. Export it again.")
    seconds = (reference - datetime.combine(reference.date(), clock)).total_seconds()
    seconds += 86400 * (seconds < EARLIEST_SECONDS)
    if seconds > MAX_HALF_LIVES * half_life or seconds > MAX_INFERRED_SECONDS:
        raise InputError(
            f"the PET was taken at {reference:%H:%M} and the tracer injected at {clock:%H:%M}. One "
            "of the clocks is wrong, and the SUV with it."
        )
    return seconds


def _time(value: object) -> time | None:
    digits = as_text(value).replace(":", "")
    return TM(digits) if digits else None


def _date_time(value: object, frame: Frame) -> datetime | None:
    """On the scanner's clock. A private element may come as bytes."""
    digits = as_text(value.decode("ascii") if isinstance(value, bytes) else value)
    if len(digits) < DATE_AND_TIME_DIGITS:
        return None
    moment: datetime = DT(digits)
    zone = frame.text("TimezoneOffsetFromUTC")
    if moment.tzinfo and zone:
        offset = datetime.strptime(zone, "%z").utcoffset() or timedelta()
        moment = datetime.fromtimestamp(moment.timestamp(), timezone(offset))
    return datetime.combine(moment.date(), moment.time())
