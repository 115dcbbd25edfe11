"""Fingerprints and plans in words."""

from collections.abc import Iterable

from autogtv.fingerprint import Fingerprint
from autogtv.geometry import as_xyz
from autogtv.model_folder import Validation
from autogtv.plan import Augmentation, Axis, Plan
from autogtv.selection import Selection

_DIRECTIONS = {"z": "head-foot", "y": "front-back", "x": "left-right"}


def aligned(rows: Iterable[tuple[str, ...]]) -> str:
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("   ".join(map(str.ljust, row, widths)) for row in table)
    return "\n".join(f"  {line}".rstrip() for line in lines)


def fingerprint_rows(fingerprint: Fingerprint) -> list[tuple[str, str]]:
    shape, spacing = as_xyz(fingerprint.median_shape), as_xyz(fingerprint.median_spacing, ".2f")
    rows = [
        ("cases", f"{len(fingerprint.cases)}, of {len(fingerprint.patients)} patients"),
        ("median scan", f"{shape} voxels of {spacing} mm"),
    ]
    if fingerprint.held_out:
        rule = fingerprint.holdout or "as cases.csv says"
        rows.append(("held out", f"{len(fingerprint.held_out)} further cases ({rule})"))
    for channel in fingerprint.channels:
        units = channel.units.replace("arbitrary", "arbitrary units")
        span = f"{channel.values[0]:.4g} to {channel.values[-1]:.4g}"
        rows.append((channel.name, f"{channel.modality}, mostly {span} in {units}"))
    for target in fingerprint.target_summaries:
        _, small, usual, large, _ = (volume / 1000 for volume in target.volumes_mm3)
        sizes = f"median {usual:.1f} cm3 (mostly {small:.1f} to {large:.1f})"
        parts = f"up to {target.most_components} component(s)"
        rows.append((target.name, f"in {target.frequency:.0%} of cases, {sizes}, {parts}"))
    return rows


def plan_rows(plan: Plan) -> list[tuple[str, str, str]]:
    """What was decided, how, and why."""
    levels, changes = plan.network.levels, plan.augmentation
    decided = {
        "spacing": f"{as_xyz(plan.spacing, '.1f')} mm",
        "patch_size": as_xyz(plan.patch_size),
        "region": "part of long scans" if plan.region else "whole body",
        "topology": f"{len(levels)} levels",
        "width": f"{levels[0].width} to {levels[-1].width}, {plan.parameters / 1e6:.2f}M weights",
        "batch_size": str(plan.batch_size),
        "steps": str(plan.steps),
        "precision": plan.precision,
        **{f"channel {channel.number}": channel.name for channel in plan.channels},
        "augmentation": _turns(changes),
        "weight_decay": f"{plan.optimizer.weight_decay:g}",
        "mirroring": _mirrors(changes.mirror_axes),
        "inference": f"{2 ** len(plan.inference.mirror_axes)} pass(es) a tile",
        "folds": str(len(plan.folds)),
    }
    if plan.coarse:
        decided["cascade"] = f"first at {as_xyz(plan.coarse.spacing, '.1f')} mm"
    rows = [(key, value, plan.reasons.get(key, "")) for key, value in decided.items()]
    memory, on_device = plan.estimate.memory_gb, plan.estimate.device_memory_gb
    note = f"and under {on_device:.1f} GB on {plan.device}, plus the cases if they fit there"
    note *= bool(on_device)
    return [*rows, ("memory", f"under {memory:.2f} GB", note)]


def trial_rows(selection: Selection) -> list[tuple[str, ...]]:
    return [
        (
            trial.step,
            score_text(trial.score),
            "" if trial.gain is None else f"{trial.gain:+.4f}",
            "" if trial.p is None else f"{trial.p:.3f}",
            "kept" if trial.kept else trial.note,
        )
        for trial in selection.trials
    ]


def score_text(score: float | None) -> str:
    return "undefined" if score is None else f"{score:.4f}"


def validation_text(validation: Validation) -> str:
    rows = []
    for name, mean in validation.target_means().items():
        empty = sum(case[name] is None for case in validation.dice.values())
        note = (
            f"undefined in {empty} case(s), where both contours are empty or it was not contoured"
            * bool(empty)
        )
        rows.append((name, score_text(mean), note))
    return aligned([*rows, ("mean Dice", score_text(validation.mean), "")])


def _mirrors(axes: tuple[Axis, ...]) -> str:
    return "all axes" if len(axes) == 3 else ", ".join(_DIRECTIONS[a] for a in axes) or "off"


def _turns(changes: Augmentation) -> str:
    if changes.warp_share:
        return f"{max(changes.rotation_degrees):g} degrees, zoom {changes.zoom:g}"
    return "shifts and quarter turns" if changes.quarter_turns else "shifts"
