"""The pictures by which a registration is checked."""

from pathlib import Path

from autogtv.geometry import Box, Volume
from autogtv.intake.scan import Scan
from autogtv.io.outputs import discard, output


def write_registration_pictures(
    stem: Path, scan: Scan, labels: Volume, *, overwrite: bool = False
) -> None:
    """``STEM.registration.png``, numbered if there are several. None if nothing was registered."""
    paths = [
        stem.with_name(f"{stem.name}.registration{number or ''}.png")
        for number in range(len(scan.channels) + 1)
    ]
    discard(paths)
    for path, alignment in zip(paths, scan.alignments.values(), strict=False):
        from autogtv.report.fusion import draw_fusion  # Most exports need none.

        centre = labels.grid.crop(Box.around(labels.array) or labels.grid.box).centre
        caption = "; ".join([alignment.method, *alignment.doubts])
        with output(path, overwrite=overwrite) as partial:
            draw_fusion(alignment.pair, alignment.motion, centre, caption).save(partial)
