"""Time budgets as people type and read them."""

import re

from autogtv.errors import InputError

MIN_BUDGET_SECONDS = 1.0
MAX_BUDGET_SECONDS = 100 * 86400.0

_UNITS = {"s(ec(ond)?s?)?": 1, "m(in(ute)?s?)?": 60, "h((ou)?rs?)?": 3600, "d(ays?)?": 86400}
_PART = r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*"


def parse_budget(budget: str | float) -> float:
    """Seconds from ``90s``, ``5m``, ``1h30m`` or ``2 days``. Only a Python number needs no unit."""
    seconds = _parse(budget) if isinstance(budget, str) else float(budget)
    if not MIN_BUDGET_SECONDS <= seconds <= MAX_BUDGET_SECONDS:
        raise InputError(f"a time must be from 1 second to 100 days, and {budget!r} is not.")
    return seconds


def format_duration(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 1), ("min", 60, 2)):
        if seconds >= least * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.0f} s"


def _parse(text: str) -> float:
    parts = re.findall(_PART, text.lower()) if re.fullmatch(f"({_PART})+", text.lower()) else []
    seconds = [
        float(number) * size
        for number, unit in parts
        for spelling, size in _UNITS.items()
        if re.fullmatch(spelling, unit)
    ]
    if not parts or len(seconds) != len(parts):
        raise InputError(f"{text!r} is not a time. Give a number and a unit: 90s, 5m, 1.5h or 1d.")
    return sum(seconds)
