import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support import ROOT


def test_the_wheel_holds_everything_and_runs_the_demo():
    skipped = shutil.ignore_patterns(
        ".*", "build", "*.egg-info", "__pycache__", "autogtv_workspace"
    )
    shutil.copytree(ROOT, "source", ignore=skipped)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall("installed")
    assert {p.relative_to(ROOT).as_posix() for p in (ROOT / "autogtv").rglob("*.py")} <= names
    assert {f"autogtv/planners/{p.name}" for p in (ROOT / "planners").glob("*.toml")} <= names

    demo = [sys.executable, "-m", "autogtv", "demo", "--budget", "20s", "--device", "cpu"]
    printed = subprocess.check_output(demo, cwd="installed", text=True)
    primary = [line.split()[1] for line in printed.splitlines() if line.startswith("  GTVp ")][-1]
    assert "phantoms, not patients" in printed
    assert "phantoms, not patients" in next(Path("installed").glob("*/*/report.html")).read_text()
    assert len(list(Path("installed").rglob("phantom_*.rtstruct.dcm"))) == 4
    assert float(primary) > 0.5
