"""How much a plan augments."""

from autogtv.fingerprint import Fingerprint
from autogtv.geometry import Floats
from autogtv.plan import Augmentation, Axis
from autogtv.planning.anatomy import THICK_SLICE_RATIO
from autogtv.planning.sides import placed_targets

# A network that sees each case only a few times cannot learn it by heart, and strong changes would
# only slow it down.
PASSES_FOR_STRONG = 60


def plan_augmentation(
    fingerprint: Fingerprint, spacing: Floats, passes: float, sided: tuple[str, ...]
) -> tuple[Augmentation, dict[str, str]]:
    """``passes`` says how often training sees each case."""
    strong = passes >= PASSES_FOR_STRONG
    degrees = [30.0 if strong else 15.0] * 3
    thick = spacing.index(max(spacing))
    flat = max(spacing) > THICK_SLICE_RATIO * min(spacing)
    if flat:
        degrees = [angle * (axis == thick) for axis, angle in enumerate(degrees)]
    mirrors, mirroring = _mirror_axes(fingerprint, sided, strong=strong)
    augmentation = Augmentation.model_validate(
        {
            "mirror_axes": mirrors,
            "warp_share": 0.7 if strong else 0.4,
            "rotation_degrees": degrees,
            "zoom": 1.3 if strong else 1.15,
            "cut_share": 0.2,
            "intensity": 1.0 if strong else 0.5,
        }
    )
    reason = f"{'strong' if strong else 'light'}: training sees each case about {passes:.0f} times"
    reason += "; turned only in plane, as the slices are thick" * flat
    return augmentation, {"augmentation": reason, "mirroring": mirroring}


def _mirror_axes(
    fingerprint: Fingerprint, sided: tuple[str, ...], *, strong: bool
) -> tuple[tuple[Axis, ...], str]:
    if sided:
        # Any one mirror turns a left parotid into the image of a right one.
        return (), f"{', '.join(sided)}: sided labels, which a mirror would swap"
    if not strong:
        return ("x",), "the body is symmetric from left to right, and no label has a side"
    others: tuple[Axis, ...] = ("z", "y")
    free = tuple(axis for n, axis in enumerate(others) if not placed_targets(fingerprint, n))
    return (*free, "x"), "no target keeps to one side along these axes"
