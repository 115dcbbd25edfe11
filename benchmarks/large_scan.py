"""`predict` on a neck scan and on a head-to-thigh one: python large_scan.py [MODEL]

Without a MODEL, one is trained for a minute on six other generated necks.
"""

import sys
from pathlib import Path

from commands import autogtv
from scans import generate

CASES = 6


def neck_model() -> Path:
    folder = Path("Dataset001_Necks")
    generate("training", str(folder), 220, CASES)
    autogtv("plan", folder, "--planner", "3d_unet", "--budget", "1m")
    autogtv("train", "3d_unet", "all")
    return max(
        Path("autogtv_workspace", folder.name, "models").iterdir(), key=lambda p: p.stat().st_mtime
    )


def main(model: str | None = None) -> None:
    predict = "predict", "-m", model or neck_model()
    for kind in ("nifti", "dicom"):
        for slices in (150, 600):
            folder = generate(kind, f"{kind}{slices}", slices)
            autogtv(*predict, "-i", folder, "-o", f"{folder}_contours")
    autogtv(*predict, "-i", "nifti600", "-o", "whole_contours", "--whole-scan")


if __name__ == "__main__":
    main(*sys.argv[1:])
