"""`import` against rt-utils with SimpleITK, and its memory over more patients."""

import shutil
from pathlib import Path

from commands import Measured, autogtv, compare, measure
from peers import PEER_SCRIPTS, peer_program
from scans import generate

REPEATS, PATIENTS = 3, 12


def ours(export: Path) -> Measured:
    shutil.rmtree("imported", ignore_errors=True)
    return autogtv(
        "import", export, "imported", "--channels", "CT,PET", "--target", "GTV", quiet=True
    )


def main() -> None:
    export = generate("dicom", "export", 150, PATIENTS)
    peer = peer_program("python"), PEER_SCRIPTS / "import_patient.py", export / "scan0", "theirs"
    runs = [(ours(export / "scan0"), measure(*peer)) for _ in range(REPEATS)]
    medians = (
        sorted(side, key=lambda run: run.seconds)[REPEATS // 2] for side in zip(*runs, strict=True)
    )
    compare("import, 512 x 512 x 150 CT with PET and structure set", *medians)
    print(f"import, {PATIENTS} patients: {ours(export)}")
    again = autogtv(
        "import", export, "imported", "--channels", "CT,PET", "--target", "GTV", quiet=True
    )
    print(f"the same again, with nothing new: {again}")
    label = "imported/labelsTr/scan0.nii.gz"
    print(f"rtstruct: {autogtv('rtstruct', label, export / 'scan0', '-o', 'written', quiet=True)}")


if __name__ == "__main__":
    main()
