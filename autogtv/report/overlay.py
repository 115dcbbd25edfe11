"""A contour on its scan in three planes, shown as radiologists read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from autogtv.geometry import Array, Box, Floats, Grid, Volume
from autogtv.plan import Channel
from autogtv.preprocessing.components import find_components
from autogtv.preprocessing.resampling import resample, resample_labels
from autogtv.targets import COLOURS, Target

PIXELS = 320
MIN_VIEW_MM = 180.0
LEGEND_PIXELS = 20
FONT = ImageFont.load_default(14)

Scan = Sequence[tuple[Channel, Volume]]


@dataclass(frozen=True)
class Plane:
    """Patient-space directions of the picture's rows and columns, and the letters at its sides."""

    down: Floats
    across: Floats
    left_right_top: str

    def grid(self, point: Array, middle: Array, view_mm: float) -> Grid:
        """Through ``point``, and centred on ``middle``."""
        normal = np.cross(self.across, self.down)
        centre = middle + normal * (normal @ (point - middle))
        steps = np.column_stack([normal, self.down, self.across]) * view_mm / PIXELS
        corner = centre - steps @ [0, (PIXELS - 1) / 2, (PIXELS - 1) / 2]
        return Grid.from_steps((1, PIXELS, PIXELS), steps, corner)


AXIAL = Plane((0, 1, 0), (1, 0, 0), "RLA")
CORONAL = Plane((0, 0, -1), (1, 0, 0), "RLS")
SAGITTAL = Plane((0, 0, -1), (0, 1, 0), "APS")


def draw_overlay(
    scan: Scan, targets: Sequence[Target], predicted: Volume, reference: Volume | None = None
) -> Image.Image:
    """The planes cross in the largest lesion. The prediction is solid and the reference dotted."""
    found, truth = _labelled_part(predicted), reference and _labelled_part(reference)
    shown = [part for part in (truth, found) if part]
    corners = np.concatenate([part.grid.corners for part in shown] or [predicted.grid.corners])
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    point = lesion_centre(shown[0]) if shown else middle
    view = min(max(1.4 * np.ptp(corners, axis=0).max(), MIN_VIEW_MM), max(predicted.grid.extent))

    picture = Image.new("RGB", (3 * PIXELS, PIXELS))
    draw = ImageDraw.Draw(picture)
    dots = (np.indices((PIXELS, PIXELS)) // 3).sum(axis=0) % 2 == 0
    for number, plane in enumerate((AXIAL, CORONAL, SAGITTAL)):
        grid = plane.grid(point, middle, view)
        picture.paste(Image.fromarray(_fused(scan, grid)), (number * PIXELS, 0))
        for part, pattern in ((found, True), (truth, dots)):
            labels = resample_labels(part, grid)[0] if part else np.zeros_like(dots, int)
            for target, colour in zip(targets, cycle(COLOURS)):
                outline = Image.fromarray(_outline(target.mask(labels)) & pattern)
                picture.paste(colour, (number * PIXELS, 0), outline)
        places = ((10, PIXELS / 2), (PIXELS - 10, PIXELS / 2), (PIXELS / 2, 10))
        for letter, (x, y) in zip(plane.left_right_top, places, strict=True):
            at = (number * PIXELS + x, y)
            draw.text(at, letter, "white", FONT, "mm", stroke_width=2, stroke_fill="black")
    legend = [
        (" ".join(target.name.split()), colour)
        for target, colour in zip(targets, cycle(COLOURS))
        if any(target.mask(part.array).any() for part in shown)
    ] or [("nothing found", "white")]
    legend += [("solid: predicted, dotted: reference", "white")] * bool(reference)
    return with_legend(picture, [*legend, (f"view {view:.0f} mm", "grey")])


def with_legend(picture: Image.Image, legend: Sequence[tuple[str, str]]) -> Image.Image:
    places, left, top = [], 6.0, picture.height + 3
    for text, _ in legend:
        if left + FONT.getlength(text) > picture.width:
            left, top = 6.0, top + LEGEND_PIXELS
        places.append((left, top))
        left += FONT.getlength(text) + 18
    whole = picture.crop((0, 0, picture.width, top + LEGEND_PIXELS))
    for (text, colour), place in zip(legend, places, strict=True):
        ImageDraw.Draw(whole).text(place, text, colour, FONT)
    return whole


def lesion_centre(labels: Volume) -> Array:
    """The voxel of the largest lesion that is nearest to its centroid, in patient space."""
    numbered, sizes = find_components(labels.array != 0)
    voxels = np.flatnonzero(numbered == 1 + sizes.argmax())
    sample = np.unravel_index(voxels[:: 1 + len(voxels) // 50_000], numbered.shape)
    points = labels.grid.to_patient(np.transpose(sample))
    return np.asarray(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()])


def _labelled_part(labels: Volume) -> Volume | None:
    box = Box.around(labels.array)
    return labels.crop(box) if box else None


def _fused(scan: Scan, grid: Grid) -> Array:
    """Anatomy in grey, and over it PET in the colours of heat."""
    anatomy = [pair for pair in scan if pair[0].modality != "PET"]
    pixels = np.zeros((PIXELS, PIXELS, 3))
    for channel, volume in sorted(anatomy, key=lambda pair: pair[0].units != "HU")[:1]:
        values = resample(volume, grid, channel.background)[0]
        low, high = (-200, 300) if channel.units == "HU" else np.percentile(values, [0.5, 99.5])
        pixels[...] = np.clip((values - low) / (high - low or 1), 0, 1)[..., None]
    for channel, volume in [pair for pair in scan if pair[0].modality == "PET"][:1]:
        values = resample(volume, grid)[0]
        top = 8.0 if channel.units == "SUV" else values.max() or 1.0
        heat = np.clip(values / top, 0, 1)[..., None]
        opacity = np.clip(1.6 * heat - 0.1, 0, 0.6) if anatomy else 1.0
        pixels += opacity * (np.clip(heat * [4, 1.6, 2] - [0, 0.5, 1.6], 0, 1) - pixels)
    return np.asarray(pixels * 255).astype(np.uint8)


def _outline(mask: Array) -> Array:
    """Two pixels wide, one on each side of the boundary."""
    outline = np.zeros_like(mask)
    for edges, rim in ((mask, outline), (mask.T, outline.T)):
        change = edges[1:] != edges[:-1]
        rim[1:] |= change
        rim[:-1] |= change
    return outline
