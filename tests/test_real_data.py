"""The main job on real PET/CT, through the command line. Skipped where the data is absent."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from autogtv.io.datasets import open_dataset
from autogtv.planning.fingerprinting import take_fingerprint
from autogtv.planning.sides import sided_targets
from tests.support import REAL_DATA, command, dice, run, voxels

pytestmark = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="../shared/data is absent")

# A child's peak memory starts from its parent's, so a small process stands between it and pytest.
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def test_the_main_job_on_sarcoma():
    environment = os.environ | {"nnUNet_raw": str(REAL_DATA)}
    planned = run("plan", "Dataset001", "--budget", "40s", "--device", "cpu", env=environment)
    assert "Recommended: 3d_dense" in planned.stdout
    training = [sys.executable, "-c", PEAK_MEMORY, *command("train", "3d_dense", 0)]
    peak = int(subprocess.check_output(training).split()[-1])
    peak_gb = peak / 2 ** (30 if sys.platform == "darwin" else 20)
    assert peak_gb < json.loads(run("show", "3d_dense").stdout)["estimate"]["memory_gb"]
    assert run("predict", "-o", "out").returncode == 0

    scores = []
    for label in sorted((REAL_DATA / "Dataset001_Sarcoma/labelsTs").glob("*.nii.gz")):
        found, truth = sitk.ReadImage(f"out/{label.name}"), sitk.ReadImage(str(label))
        assert found.GetOrigin() == pytest.approx(truth.GetOrigin())
        scores.append(dice(voxels(f"out/{label.name}") > 0, voxels(label) > 0))
    assert len(scores) == 5
    assert np.mean(scores) > 0.5


def test_the_parotids_are_found_to_be_sided():
    fingerprint = take_fingerprint(open_dataset(REAL_DATA / "Dataset003_HeadNeckOrgans"))
    assert {"Parotid_L", "Parotid_R"} <= set(sided_targets(fingerprint))
