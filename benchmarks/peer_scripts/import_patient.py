"""One patient to nnU-Net's files with rt-utils and SimpleITK: import_patient.py PATIENT OUT

It is told which folder holds what, and leaves the PET in Bq/ml.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from rt_utils import RTStructBuilder


def read(folder: Path) -> sitk.Image:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def main(patient: Path, out: Path) -> None:
    ct, pet = read(patient / "CT"), read(patient / "PET")
    structures = RTStructBuilder.create_from(str(patient / "CT"), str(patient / "RS.dcm"))
    mask = structures.get_roi_mask_by_name("GTV").transpose(2, 0, 1)
    label = sitk.GetImageFromArray(mask.astype(np.uint8))
    label.CopyInformation(ct)
    images = {
        "case_0000": sitk.Cast(ct, sitk.sitkInt16),
        "case_0001": sitk.Resample(pet, ct, sitk.Transform(), sitk.sitkLinear, 0, sitk.sitkFloat32),
        "case": label,
    }
    out.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda name: sitk.WriteImage(images[name], out / f"{name}.nii.gz", True, 1), images
            )
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
