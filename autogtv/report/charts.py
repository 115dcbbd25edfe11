"""The report's charts, as PNG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from autogtv.evaluation.results import Results
from autogtv.fingerprint import Fingerprint
from autogtv.geometry import Array, Floats
from autogtv.report.tables import PAPER_METRICS, SMALL_TUMOUR_CM3, MetricRow

WIDTH_INCHES = 10
MAX_COLUMNS = 4

# Names are the user's text, in which a dollar sign is not mathematics.
_styled = matplotlib.rc_context(
    {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
)


@_styled
def volume_histogram(fingerprint: Fingerprint) -> bytes:
    figure, (axes,) = _panels(1, height=2.2)
    volumes = {
        target.name: [f.volume_mm3 / 1000 for case in fingerprint.cases if (f := case.targets[n])]
        for n, target in enumerate(fingerprint.targets)
    }
    every = np.concatenate(list(volumes.values()))
    bins = np.geomspace(every.min() / 1.1, every.max() * 1.1, 25).tolist()
    for name, values in volumes.items():
        axes.hist(values, bins, alpha=0.6, label=name)
    _volume_axis(axes, "Labelled volume (cm³)")
    axes.set_ylabel("Cases")
    axes.legend(frameon=False, ncols=1 + len(volumes) // 8)
    return _png(figure)


@_styled
def learning_curves(logs: Mapping[str, Mapping[str, Sequence[Mapping[str, Any]]]]) -> bytes:
    """``logs`` are by configuration and fold."""
    figure, panels = _panels(len(logs), height=2.6)
    for axes, (name, folds) in zip(panels, logs.items(), strict=True):
        for fold, rows in folds.items():
            minutes = [row["seconds"] / 60 for row in rows]
            axes.plot(minutes, [row["loss"] for row in rows], linewidth=1, label=f"fold {fold}")
        axes.set(title=name, xlabel="Minutes", ylabel="Training loss", ylim=(0, None))
        axes.legend(frameon=False, fontsize=7)
    return _png(figure)


@_styled
def box_plots(results: Mapping[str, Results], target: str, rows: Sequence[MetricRow]) -> bytes:
    figure, panels = _panels(len(PAPER_METRICS), height=3.2)
    for axes, (metric, title) in zip(panels, PAPER_METRICS.items(), strict=True):
        columns = [np.array(results[row.model].values(target, metric)) for row in rows]
        style = {"patch_artist": True, "medianprops": {"color": "black"}, "widths": 0.55}
        drawn = axes.boxplot([column[~np.isnan(column)] for column in columns], **style)  # type: ignore[arg-type]
        for number, (box, row) in enumerate(zip(drawn["boxes"], rows, strict=True)):
            box.set(facecolor=f"C{number}", alpha=0.7)
            place = axes.get_xaxis_transform()
            axes.text(number + 1, 0.97, row.marks[metric], transform=place, ha="center", size=12)
        axes.set_xticks(range(1, len(rows) + 1), [r.model for r in rows], rotation=35, ha="right")
        axes.set_title(title, pad=14)
    return _png(figure)


@_styled
def dice_against_volume(results: Mapping[str, Results], target: str) -> bytes:
    figure, (axes,) = _panels(1, height=3.0)
    for name, scores in results.items():
        volume, dice = (np.array(scores.values(target, key)) for key in ("VolumeRef", "Dice"))
        volume, dice = volume[volume > 0], dice[volume > 0]
        sides = {"under": volume < SMALL_TUMOUR_CM3, "from": volume >= SMALL_TUMOUR_CM3}
        means = ", ".join(
            f"{dice[side].mean():.2f} {word} {SMALL_TUMOUR_CM3:g} cm³ (n = {side.sum()})"
            for word, side in sides.items()
            if side.any()
        )
        axes.scatter(volume, dice, s=16, alpha=0.75, label=f"{name}: {means or 'no case has it'}")
    axes.axvline(SMALL_TUMOUR_CM3, color="grey", linestyle="--", linewidth=1)
    axes.set(ylabel="Dice", ylim=(-0.03, 1.03))
    _volume_axis(axes, "Reference volume (cm³)")
    axes.legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    return _png(figure)


@_styled
def feature_strip(maps: Mapping[str, Array], extent_mm: Floats) -> bytes:
    """The middle axial slice of each map above its middle sagittal one."""
    z, y, x = extent_mm
    figure = Figure(
        (WIDTH_INCHES, (y / x + z / y) * WIDTH_INCHES / len(maps) + 0.3), layout="constrained"
    )
    grid = figure.subplots(2, len(maps), squeeze=False)
    for (axial, sagittal), (name, values) in zip(grid.T, maps.items(), strict=True):
        style = {"cmap": "gray" if name.endswith(" in") else "magma"}
        axial.imshow(values[len(values) // 2], extent=(0, x, 0, y), **style)
        sagittal.imshow(values[::-1, :, values.shape[2] // 2], extent=(0, y, 0, z), **style)
        axial.set_title(name, size=8)
        for axes, sides in ((axial, "RL"), (sagittal, "AP")):
            axes.set_axis_off()
            for letter, place, align in zip(sides, (0.02, 0.98), ("left", "right"), strict=True):
                axes.text(
                    place, 0.5, letter, color="cyan", size=7, ha=align, transform=axes.transAxes
                )
    return _png(figure)


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, MAX_COLUMNS)
    rows = -(-count // columns)
    figure = Figure((WIDTH_INCHES, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def _volume_axis(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()
