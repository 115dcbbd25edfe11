"""Running one configuration over as much of a scan as it takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autogtv.evaluation.review import USUALLY_PRESENT
from autogtv.geometry import Box, Grid, Volume
from autogtv.inference.tiling import TiledEnsemble
from autogtv.preprocessing.preparation import prepare_image
from autogtv.preprocessing.restoration import THRESHOLD
from autogtv.preprocessing.scope import Scope
from autogtv.probabilities import CERTAIN, Probabilities, place


@dataclass(frozen=True)
class Found:
    probabilities: Probabilities
    disagreement: Sequence[float | None]
    working: Grid
    unsearched_mm: float


def search_scan(
    ensemble: TiledEnsemble, volumes: Sequence[Volume], coarse: TiledEnsemble | None, *, whole: bool
) -> Found:
    """First the plan's region, or where a ``coarse`` stage suspects a target.

    More if a contour reaches the edge of that, and all if one is missing.
    """
    plan = ensemble.plan
    scope = Scope.of(plan, volumes)
    scope = scope.whole() if whole else scope
    unsearched = scope.unsearched_mm
    if coarse and not whole:
        first = search_scan(coarse, volumes, None, whole=False)
        suspected = [volume.grid for volume in first.probabilities if volume]
        unsearched = first.unsearched_mm
        # With half a patch around it, a target is seen with its surroundings, as in training.
        scope = scope.around(suspected, np.multiply(plan.patch_size, plan.spacing) / 2)
    usual = {name for name, share in plan.ranges.frequency.items() if share >= USUALLY_PRESENT}
    while True:
        image, working = prepare_image(plan, volumes, scope)
        tiled = ensemble.predict(image)
        probabilities = place(tiled.maps, working)
        found = {
            target.name: volume.grid.crop(box)
            for target, volume in zip(plan.targets, probabilities, strict=True)
            if volume and (box := Box.around(volume.array > THRESHOLD * CERTAIN))
        }
        wider = scope.widened_for(list(found.values()))
        if not found or not usual <= set(found):
            wider = wider.whole()
        if wider == scope:
            return Found(
                probabilities, tiled.disagreement, working, min(unsearched, scope.unsearched_mm)
            )
        scope = wider
