"""The DICOM node, on loopback, against DCMTK."""

import hashlib
import json
import random
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from pydicom import dcmread

import autogtv
from autogtv import InputError
from autogtv.io.cases import read_single
from autogtv.node.addresses import Caller
from benchmarks.dcmtk import free_port, program, receive, send, start, start_node, wait_until
from tests.dicom_support import edit, filled, named, read_patient, unpacked
from tests.support import run
from tests.test_predict_dicom import export

needs_dcmtk = pytest.mark.skipif(not program("storescu"), reason="DCMTK is not installed")
NODE, ARRIVALS = Path("autogtv_workspace/dicom_node"), Path("arrivals")


@pytest.fixture(scope="module")
def model(trained_once, tmp_path_factory):
    return autogtv.export_model(
        tmp_path_factory.mktemp("node") / "model.zip", workspace=trained_once[0]
    )


@pytest.fixture
def ending():
    """Kills the processes that it is given when the test ends."""
    processes = []
    yield lambda process: processes.append(process) or process
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def serve(model):
    """Starts a node in a thread, and returns its port."""
    stop, threads = threading.Event(), []

    def start_one(**options):
        options = {"port": free_port(), "to_folder": ARRIVALS, "quiet_seconds": 0.5} | options
        threads.append(
            threading.Thread(target=autogtv.serve, args=[model], kwargs=options | {"stop": stop})
        )
        threads[-1].start()
        wait_until((NODE / "salt").exists)
        time.sleep(0.5)
        return options["port"]

    yield start_one
    stop.set()
    for thread in threads:
        thread.join()


def stages():
    return {patient: stage for _, patient, stage, _ in autogtv.status().node}


def arrived():
    return sorted((dcmread(path) for path in ARRIVALS.glob("[!.]*")), key=lambda d: d.PatientID)


def slices_of(structure_set):
    (study,) = structure_set.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
    return len(study.RTReferencedSeriesSequence[0].ContourImageSequence)


@needs_dcmtk
def test_real_patients_survive_kills_and_a_late_destination(model, ending):
    patients = sorted((unpacked("sarcoma", ".") / "export").iterdir())[:3]
    there = free_port()
    words = "-m", model, "--to", f"TPS@127.0.0.1:{there}", "--quiet", 2
    files = [[*p.glob("CT/image/*"), *p.glob("PET/image/*")] for p in patients]
    node, port = start_node(*words)
    ending(node)
    assert start("echoscu", "-aec", "AUTOGTV", "127.0.0.1", port).wait() == 0

    # Interleaved senders, and a kill in mid-transfer.
    senders = [ending(send(port, *own)) for own in files]
    wait_until(lambda: len(list(NODE.glob("images/*/*"))) > 40)
    node.kill()
    assert any(sender.wait() for sender in senders)
    node, port = start_node(*words)
    ending(node)
    random.Random(0).shuffle(files[0])
    senders = [send(port, *own) for own in files[1:]]
    assert not any(send(port, path).wait() for path in files[0])  # One association for each image.
    assert not any(sender.wait() for sender in senders)

    # A kill in mid-prediction. Nothing is sent to the node again.
    wait_until(lambda: any('"contouring"' in p.read_text() for p in NODE.glob("jobs/[!.]*.json")))
    node.kill()
    node, port = start_node(*words)
    ending(node)
    wait_until(lambda: list(stages().values()) == ["sending"] * 3)
    wait_until(lambda: "does not answer" in run("status").stdout)
    ending(receive(there, ARRIVALS))
    wait_until(lambda: set(stages().values()) == {"done"})
    assert [(d.PatientID, slices_of(d)) for d in arrived()] == [
        (p.name, len(list(p.glob("CT/image/*")))) for p in patients
    ]

    # Sent again in another syntax, and our own output sent back.
    assert send(port, *files[1], options=("--propose-implicit",)).wait() == 0
    assert send(port, ARRIVALS).wait() == 0
    wait_until(lambda: set(stages().values()) == {"done"})
    node.send_signal(signal.SIGTERM)
    assert (node.wait(20), len(arrived())) == (0, 3)
    audits = [json.loads(path.read_text()) for path in NODE.glob("audit/*")]
    assert {a["model_sha256"] for a in audits} == {hashlib.sha256(model.read_bytes()).hexdigest()}
    assert {a["instance_uid"] for a in audits if a["delivered"]} == {
        d.SOPInstanceUID for d in arrived()
    }
    assert "STS_" not in Path("node.log").read_text()


@needs_dcmtk
def test_it_waits_for_every_channel_and_redoes_a_series_that_grows(serve, model):
    export()
    port, ct = serve(), sorted(Path("export/50/ct").iterdir())
    for paths, cause in ((ct[:5] + ct[6:14], "no PET series"), (["export/50/pet"], "is missing")):
        assert send(port, *paths).wait() == 0
        wait_until(lambda cause=cause: any(cause in row[3] for row in autogtv.status().node))
        assert (stages(), arrived()) == ({"P1": "waiting"}, [])
    for paths, count in ((ct[5:6], 1), (ct[14:], 2)):
        assert send(port, *paths).wait() == 0
        wait_until(lambda count=count: len(arrived()) == count)
    part, whole = sorted(arrived(), key=slices_of)
    assert (slices_of(part), slices_of(whole)) == (14, 20)
    assert whole.StructureSetDescription.startswith("replaces an earlier one")
    shutil.copy(whole.filename, "export")
    patient = read_patient()
    planning = next(series for series in patient.series if series.modality == "CT")
    expected = read_single(autogtv.predict("export", "out", model=model)["P1"]).array
    assert np.array_equal(filled(patient.outlines[0], planning, "GTV"), expected)


def test_folders_in_and_out_a_bad_study_and_a_patient_who_returns(serve, caplog):
    caplog.set_level("INFO")
    export("../bad", 51, "in")
    edit(Path("in/51/pet").iterdir(), CorrectedImage=["ATTN"], Units="PROPCPS")
    export("named", 52, "in")
    shutil.copytree("in/52/ct", "in/52/second")
    edit(
        Path("in/52/second").iterdir(), SeriesInstanceUID=named(1), SeriesDescription="PHANTOM_neck"
    )
    export("good", 53, "in")
    Path("in/notes.txt").write_text("not DICOM")
    serve(port=None, watch="in", to_folder="in/results")
    wait_until(lambda: stages() == {"../bad": "failed", "named": "failed", "good": "done"})
    logged = " ".join(record.message for record in caplog.records if record.module != "status")
    assert "PROPCPS" in "".join(row[3] for row in autogtv.status().node)
    assert not any(word in logged.lower() for word in ("phantom", "good"))
    shutil.copytree("in/53/ct", "later")
    edit(Path("later").iterdir(), SeriesInstanceUID=named(2))
    Path("later").rename("in/later")
    wait_until(lambda: len(list(Path("in/results").glob("RS*"))) == 2)
    assert {named(2)} in [o.referenced_series for o in read_patient("in/results").outlines]


@needs_dcmtk
def test_the_disk_is_capped_and_finished_studies_are_deleted(serve, monkeypatch):
    monkeypatch.setattr("autogtv.workflows.serving.SETTLED_IN_QUIET_PERIODS", 1)
    for number in range(3):
        export(f"P{number}", 50 + number)
    size = sum(path.stat().st_size for path in Path("export/50").rglob("*.dcm"))
    port = serve(disk_gb=1.5 * size / 2**30, keep="4s")
    for number in range(2):
        assert send(port, f"export/{50 + number}").wait() == 0
        wait_until(lambda number=number: stages() == {f"P{number}": "done"})
    wait_until(lambda: stages() == {} and not list(NODE.glob("jobs/*")))
    assert (len(arrived()), len(list(NODE.glob("audit/*"))), list(NODE.glob("jobs/*"))) == (
        2,
        2,
        [],
    )
    assert send(port, "export/50/ct", "export/52/ct", "export/51/ct").wait() != 0
    assert sum(path.stat().st_size for path in NODE.glob("images/*/*")) <= 1.5 * size


@needs_dcmtk
def test_only_allowed_callers_are_answered(serve):
    port = serve(allow=["CT1@127.0.0.0/8", "CT2@127.9.9.9"])
    calls = (("CT1", "AUTOGTV"), ("CT2", "AUTOGTV"), ("CT3", "AUTOGTV"), ("CT1", "OTHER"))
    refused = [
        bool(start("echoscu", "-aet", a, "-aec", b, "127.0.0.1", port).wait()) for a, b in calls
    ]
    assert refused == [False, True, True, True]
    assert Caller.parse("10.0.0.0/8").matches("ANY", "::ffff:10.1.2.3")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": "0.0.0.0"}, "Name those that may call"),
        ({"host": ""}, "Name those that may call"),
        ({"allow": ["ct.example"]}, "is no caller"),
        ({"to": ["TPS:104"]}, "AE@HOST:PORT"),
        ({"to_folder": None}, "--to or --to-folder"),
        ({"tls_key": "key.pem"}, "needs both"),
    ],
)
def test_unsafe_or_unclear_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        autogtv.serve("no model", **{"port": 0, "to_folder": "out"} | options)


@needs_dcmtk
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_both_ways(serve, ending):
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    )
    subprocess.run(
        [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
        check=True,
        capture_output=True,
    )
    export()
    secure, there = ("+tls", "key.pem", "cert.pem", "-pw", "+cf", "cert.pem"), free_port()
    ending(receive(there, ARRIVALS, *secure))
    files = {"tls_certificate": "cert.pem", "tls_key": "key.pem", "tls_authority": "cert.pem"}
    port = serve(to=f"TPS@127.0.0.1:{there}", to_folder=None, **files)
    idle = socket.create_connection(("127.0.0.1", port))
    assert send(port, "export").wait() != 0
    assert send(port, "export", options=("+tla", "+cf", "cert.pem")).wait() != 0
    assert send(port, "export", options=secure).wait() == 0
    idle.close()
    wait_until(lambda: stages() == {"P1": "done"})
    assert [d.PatientID for d in arrived()] == ["P1"]


@needs_dcmtk
def test_each_result_is_redone_when_its_pet_grows_past_a_silent_destination(serve):
    export()
    shutil.copytree("export/50/ct", "later")
    edit(Path("later").iterdir(), SeriesInstanceUID=named(2))
    pet = sorted(Path("export/50/pet").iterdir())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = serve(to=f"MUTE@127.0.0.1:{silent.getsockname()[1]}")
        for paths, count in ((["export/50/ct", *pet[:10]], 1), (["later"], 2), (pet[10:], 4)):
            assert send(port, *paths).wait() == 0
            wait_until(lambda count=count: len(arrived()) == count, 8)
    assert sum(d.StructureSetDescription.startswith("replaces") for d in arrived()) == 2


@needs_dcmtk
def test_a_cut_image_is_refused_and_a_passing_fault_is_outlived(serve, monkeypatch):
    export()
    edit([shutil.copy("export/50/ct/CT0003.dcm", "cut.dcm")], PixelData=bytes(64))
    monkeypatch.setattr("autogtv.workflows.node_work.RETRY_SECONDS", 0.5)
    port = serve()
    (NODE / "outbox").touch()
    assert send(port, "export").wait() == 0
    assert send(port, "cut.dcm").wait() != 0
    wait_until(lambda: stages() == {"P1": "waiting"})
    (NODE / "outbox").unlink()
    wait_until(lambda: len(arrived()) == 1)
