"""The two steps that intake asks for: finding a motion, and judging one."""

from collections.abc import Sequence

from autogtv.errors import InputError
from autogtv.geometry import Volume
from autogtv.plan import Modality
from autogtv.preprocessing.motion import Motion
from autogtv.registration.fitting import register_cts, register_rigidly
from autogtv.registration.images import bare_body
from autogtv.registration.judging import FAILED_BONE_DICE, bone_dice, doubts

Pair = Sequence[tuple[Modality, Volume]]
"""The fixed image, then the moving one."""


def find_motion(pair: Pair) -> Motion:
    (_, fixed), (_, moving) = pair
    return register_cts(fixed, moving) if _are_cts(pair) else register_rigidly(fixed, moving)


def judge_motion(motion: Motion, pair: Pair, *, stated: bool) -> tuple[str, ...]:
    """What is doubtful. A motion that we found and that has plainly failed is refused."""
    if not _are_cts(pair):
        unchecked = ["with an MR it cannot be checked, so look at its picture"] * (not stated)
        return (*doubts(motion, None, None), *unchecked)
    fixed, moving = (bare_body(volume) for _, volume in pair)
    dice = bone_dice(fixed, moving, motion)
    if not stated and dice is not None and dice < FAILED_BONE_DICE:
        raise InputError(
            f"the two CTs could not be registered: their bones overlap with Dice {dice:.2f}. Check "
            "that they show the same patient and place, or export a registration (REG) with them."
        )
    return tuple(doubts(motion, fixed, dice))


def _are_cts(pair: Pair) -> bool:
    return all(modality == "CT" for modality, _ in pair)
