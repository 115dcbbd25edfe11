"""The peers, in an environment of their own: ./peer-env, or $AUTOGTV_PEER_ENV."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

# These three ask for torchvision, which would replace the torch that both sides are to run on.
WITHOUT_REQUIREMENTS = ("nnunetv2==2.8.1", "dynamic-network-architectures", "timm")
REQUIREMENTS = (
    *("acvl-utils", "batchgenerators", "batchgeneratorsv2", "blosc2", "einops", "graphviz"),
    *("imagecodecs", "matplotlib", "nibabel", "pandas", "requests", "scikit-image"),
    *("scikit-learn", "seaborn", "SimpleITK", "tifffile", "tqdm", "yacs", "rt-utils==1.2.7"),
)
PEER_SCRIPTS = Path(__file__).parent / "peer_scripts"


def peer_program(name: str) -> Path:
    """Installs the environment on first use."""
    folder = Path(os.environ.get("AUTOGTV_PEER_ENV", "peer-env")).absolute()
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [folder / "bin/pip", "install", "--quiet"]
        subprocess.run([*install, f"torch=={version('torch').split('+')[0]}"], check=True)
        subprocess.run([*install, *REQUIREMENTS], check=True)
        subprocess.run([*install, "--no-deps", *WITHOUT_REQUIREMENTS], check=True)
        for needs_torchvision in list(folder.glob("lib/*/*/nnunetv2/training/*/primus")):
            shutil.rmtree(needs_torchvision)
        (folder / "installed").touch()
    return folder / "bin" / name
