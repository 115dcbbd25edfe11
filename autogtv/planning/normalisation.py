"""How each channel's values are put before the network."""

from autogtv.errors import InputError
from autogtv.fingerprint import ChannelSummary
from autogtv.plan import Channel, Window
from autogtv.planning.recipes import Recipe
from autogtv.preprocessing.units import describe_units

MIN_WINDOW_HU = 400.0
AIR_TO_BONE = Window(low=-1000, high=1500)
UPTAKE = Window(low=0, high=10, curve="log")
AS_IT_IS = Window(low=0, high=1, curve="linear")


def plan_channel(summary: ChannelSummary, number: int, recipe: Recipe) -> tuple[Channel, str]:
    windows: tuple[Window, ...] = (AS_IT_IS,)
    absolute = summary.units in ("HU", "SUV") and summary.name.lower() != "zscore"
    raw = summary.name.lower() == "nonorm"
    if raw:
        reason = "left as it is, as its name asks"
    elif not absolute:
        reason = "z-score for each scan: its values have no absolute scale"
        if summary.modality in ("CT", "PET"):
            found = describe_units(summary.units, summary.modality)
            reason = f"z-score for each scan: its values seem to be in {found}"
    elif summary.units == "SUV":
        windows = (UPTAKE,)
        reason = "absolute SUV on a log scale, unclipped: uptake means the same in every patient"
    else:
        windows = (_target_window(summary), AIR_TO_BONE)
        reason = (
            f"HU {windows[0].low:g} to {windows[0].high:g} for contrast in the targets, and "
            f"{AIR_TO_BONE.low:g} to {AIR_TO_BONE.high:g} for air and bone"
        )
    if summary.modality in recipe.windows:
        if summary.modality in ("CT", "PET") and not (absolute or raw):
            raise InputError(
                f"{recipe.name} sets windows in HU or SUV, and {summary.name} seems to be in "
                f"{describe_units(summary.units, summary.modality)}. Convert its values."
            )
        windows, reason = recipe.windows[summary.modality], "windows set by the recipe"
    channel = Channel(
        name=summary.name,
        number=number,
        modality=summary.modality,
        units=summary.units,
        z_score=not (absolute or raw),
        may_be_blank=summary.blank_share >= 0.5,
        windows=windows,
    )
    return channel, reason


def _target_window(summary: ChannelSummary) -> Window:
    _, low, _, high, _ = summary.target_values or summary.values
    centre, width = (low + high) / 2, max(high - low, MIN_WINDOW_HU)
    return Window(low=round(centre - width / 2, -1), high=round(centre + width / 2, -1))
