"""Past a limit, the command refuses quickly and within a cap on its memory."""

import gzip
import json
import resource
from pathlib import Path

import nibabel
import pytest

from tests.support import describe, run

CAP = 3 * 2**30


def refusal(*words):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    done = run(*words, preexec_fn=capped, timeout=60)
    assert (done.returncode, done.stderr[:7]) == (1, "error: ")
    return done.stderr


@pytest.mark.parametrize(
    ("side", "cause"), [(3000, "limit is 2,147,483,648"), (1200, "far smaller")]
)
def test_a_header_that_claims_too_much(side, cause):
    header = nibabel.Nifti1Header()
    header.set_data_shape((side,) * 3)
    Path("labels").mkdir()
    Path("labels/a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(900)))
    assert cause in refusal("evaluate", "labels", "labels")


def test_too_many_cases():
    describe(
        Path("data"), dataset={f"c{n}": {"images": ["i"], "label": "l"} for n in range(50_001)}
    )
    assert "50,001 cases" in refusal("plan", "data")


def test_nesting_and_size_of_what_is_typed():
    Path("labels").mkdir()
    Path("labels/a.nii").touch()
    Path("dataset.json").write_text("[" * 100_000)
    assert "nested past the limit" in refusal("evaluate", "labels", "labels")
    with Path("dataset.json").open("wb") as file:
        file.truncate(2**33)
    assert "the limit is 268,435,456" in refusal("evaluate", "labels", "labels")
    Path("export", *"d" * 70).mkdir(parents=True)
    assert "the limit is 64" in refusal("import", "export", "data")


def test_an_edited_plan_of_an_absurd_size(trained):
    (path,) = trained.glob("*/plans/tiny.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"patch_size": [4096] * 3}))
    assert "over the limit" in refusal("show", "tiny")
