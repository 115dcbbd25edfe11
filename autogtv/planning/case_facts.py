"""Reading one training case: its facts, and all that is wrong with it."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import numpy as np

from autogtv.console import log
from autogtv.errors import InputError, ProblemsError
from autogtv.fingerprint import PERCENTILES, CaseFacts, FileStamp, ImageFacts, TargetFacts
from autogtv.geometry import Array, Box, Grid, Volume, as_xyz, floats
from autogtv.io.cases import Case
from autogtv.io.datasets import Dataset
from autogtv.io.labels import is_on_grid, read_labels
from autogtv.plan import Landmark, Units
from autogtv.preprocessing.body import Body, body_channel, find_body
from autogtv.preprocessing.checks import check_overlap, check_values, is_constant
from autogtv.preprocessing.components import find_components
from autogtv.preprocessing.units import find_units, modality_from_name, typical_value, value_sample
from autogtv.targets import Target

Result = TypeVar("Result")

MAX_TARGET_PROBES = 20_000
MIN_TARGET_COVERED, MIN_TARGET_SEEN = 0.9, 0.5


def examine_case(dataset: Dataset, case: Case, incomplete: Collection[str] = ()) -> CaseFacts:
    """Raises a ProblemsError with every fault of the case.

    A target in ``incomplete`` that the label lacks was not contoured.
    """
    problems: list[str] = []

    def attempt(step: Callable[..., Result], *arguments: object) -> Result | None:
        try:
            return step(*arguments)
        except InputError as error:
            problems.append(f"case {case.name}: {error}")
            return None

    names = dataset.channels
    wanted = dict(enumerate(names))
    # One at a time where there are several files, so that one's fault does not hide another's.
    parts = [{number: name} for number, name in wanted.items()] if case.numbered else [wanted]
    volumes = []
    for part in parts:
        for number, volume in zip(part, attempt(case.read, part, len(names)) or [], strict=False):
            attempt(check_values, f"{names[number]} ({case.file_of(number)})", volume)
            volumes.append(volume)
    grids = [volume.grid for volume in volumes] * (len(volumes) == len(names))
    attempt(check_overlap, names[: len(grids)], grids)
    labels = attempt(_read_label, dataset, case)
    grid_channel = attempt(_grid_channel, case, names, grids, labels) if labels and grids else None
    if problems or labels is None or grid_channel is None:
        raise ProblemsError(case.name, dict.fromkeys(problems))

    box = Box.around(labels.array > 0)
    labelled = labels.crop(box).axial() if box else None
    images = [_image_facts(case, *pair, labelled) for pair in zip(names, volumes, strict=True)]
    _, body = images[body_channel([facts.units or "arbitrary" for facts, _ in images])]
    found = {t.name: labelled and _target_facts(t, labelled, body) for t in dataset.targets}
    stated = dataset.not_contoured(case.name)
    missing = tuple(n for n in found if n in stated or (n in incomplete and not found[n]))
    return CaseFacts(
        name=case.name,
        files=tuple(FileStamp.of(path) for path in case.files),
        grid_channel=grid_channel,
        images=tuple(facts for facts, _ in images),
        targets=tuple(None if name in missing else facts for name, facts in found.items()),
        not_contoured=missing,
    )


def _read_label(dataset: Dataset, case: Case) -> Volume:
    if case.label is None:
        raise InputError(
            f"there is no label {case.name} in {dataset.folder / 'labelsTr'}. Add it, or move "
            "the case's images away."
        )
    labels = read_labels(case.label, dataset.declared)
    if dataset.ignore:
        labels.array[dataset.ignore.mask(labels.array)] = 0
    return labels


def _grid_channel(case: Case, names: Sequence[str], grids: list[Grid], labels: Volume) -> int:
    for number, grid in enumerate(grids):
        if is_on_grid(labels.grid, grid):
            return number
    own = labels.grid.axial()
    distances = {
        number: own.distance_to(grid.axial())
        for number, grid in enumerate(grids)
        if grid.axial().shape == own.shape
    }
    if distances:
        nearest = min(distances, key=distances.__getitem__)
        raise InputError(
            f"the label lies {distances[nearest]:.1f} mm from the {names[nearest]} ({case.label}). "
            f"It was probably saved without its header. Export it again on the {names[nearest]}'s "
            "grid."
        )
    raise InputError(
        f"the label has {as_xyz(labels.grid.shape)} voxels and the {names[0]} "
        f"{as_xyz(grids[0].shape)} ({case.label}). Export it again on the {names[0]}'s grid."
    )


def _image_facts(
    case: Case, name: str, volume: Volume, labelled: Volume | None
) -> tuple[ImageFacts, Grid]:
    sample = value_sample(volume.array)
    units: Units | None = None
    if not is_constant(volume):
        units = find_units(sample, modality_from_name(name))
    found = find_body(volume, units or "arbitrary")
    body = found.grid
    in_target = _values_in_target(case, name, volume, labelled) if labelled else np.zeros(0)
    axial = volume.axial()
    # A lattice of voxels recognises a scan under another name, format or axis order.
    lattice = axial.array[tuple(slice(None, None, 1 + size // 64) for size in axial.grid.shape)]
    facts = ImageFacts(
        shape=axial.grid.shape,
        spacing=axial.grid.spacing,
        units=units,
        voxel_digest=hashlib.sha256(lattice.astype(np.float32, order="C").data).hexdigest()[:16],
        body_mm=body.extent,
        label_beyond_body_mm=_reach_beyond(labelled.grid, body) if labelled else 0.0,
        typical_value=typical_value(sample, units or "arbitrary"),
        values=_percentiles(sample),
        target_values=_percentiles(in_target),
        label_heights=_heights(labelled.grid, found) if labelled else {},
    )
    return facts, body


def _heights(grid: Grid, body: Body) -> dict[Landmark, tuple[float, float]]:
    heights = body.tissue.to_index(grid.corners)[:, 0] * body.tissue.spacing[0]
    return {
        name: (round(heights.min() - height, 1), round(heights.max() - height, 1))
        for name, height in body.landmarks.items()
    }


def _values_in_target(case: Case, name: str, volume: Volume, labelled: Volume) -> Array:
    voxels = np.flatnonzero(labelled.array)
    voxels = voxels[:: 1 + len(voxels) // MAX_TARGET_PROBES]
    points = labelled.grid.to_patient(np.transpose(np.unravel_index(voxels, labelled.grid.shape)))
    places = np.rint(volume.grid.to_index(points)).astype(int)
    inside = ((places >= 0) & (places < volume.grid.shape)).all(axis=1)
    if inside.mean() < MIN_TARGET_SEEN:
        cause = f"{name} covers only {inside.mean():.0%} of the label ({case.label})"
        raise ProblemsError(
            case.name, [f"case {case.name}: {cause}. Export all of it, or move the case away."]
        )
    if inside.mean() < MIN_TARGET_COVERED:
        log.warning(f"case {case.name}: {name} covers only {inside.mean():.0%} of the label.")
    return np.asarray(volume.array[tuple(places[inside].T)])


def _reach_beyond(grid: Grid, body: Grid) -> float:
    edges = (body.to_index(grid.corners) + 0.5) * body.spacing
    return round(float(max(0, -edges.min(), (edges - body.extent).max())), 2)


def _percentiles(values: Array) -> tuple[float, ...]:
    return tuple(np.percentile(values, PERCENTILES).round(3).tolist()) if values.size else ()


def _target_facts(target: Target, labelled: Volume, body: Grid) -> TargetFacts | None:
    mask = target.mask(labelled.array)
    box = Box.around(mask)
    if box is None:
        return None
    _, sizes = find_components(mask[box.slices])
    grid = labelled.grid.crop(box)
    return TargetFacts(
        volume_mm3=float(sizes.sum() * grid.voxel_volume),
        components=len(sizes),
        smallest_component_mm3=float(sizes.min() * grid.voxel_volume),
        largest_component_mm3=float(sizes.max() * grid.voxel_volume),
        extent_mm=grid.extent,
        offset_mm=floats((grid.centre - body.centre) @ body.axes),
    )
