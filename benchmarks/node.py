"""50 studies from 5 senders: python node.py MODEL EXPORT

EXPORT holds a folder for each patient, with CT/image and PET/image, as the sarcoma export does.
Copies of them get new IDs and UIDs.
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil
from dcmtk import free_port, receive, send, start_node, wait_until
from pydicom import dcmread
from pydicom.uid import generate_uid

STUDIES, SENDERS, QUIET_SECONDS, ALONE = 50, 5, 2, 3
RENEWED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")


def copy_patient(source: Path, name: str) -> Path:
    folder = Path("studies", name)
    if not folder.exists():
        folder.mkdir(parents=True)
        for number, path in enumerate([*source.glob("CT/image/*"), *source.glob("PET/image/*")]):
            image = dcmread(path)
            image.PatientID = name
            for keyword in RENEWED:
                image[keyword].value = generate_uid(entropy_srcs=[name, image[keyword].value])
            image.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder


def main(model: str, export: str) -> None:
    sources, arrivals, port = sorted(Path(export).iterdir()), Path("arrivals"), free_port()
    studies = [copy_patient(sources[n % len(sources)], f"S{n}") for n in range(STUDIES + ALONE)]
    node, own = start_node("-m", model, "--to", f"TPS@127.0.0.1:{port}", "--quiet", QUIET_SECONDS)
    destination = receive(port, arrivals)
    last_slice, memory = {}, {}

    def send_one(study: Path) -> None:
        if send(own, study).wait():
            sys.exit(f"{study} was refused")
        last_slice[study.name] = time.time()

    def wait_for(count: int) -> None:
        wait_until(lambda: len(list(arrivals.iterdir())) >= count, 900)

    try:
        started = time.time()
        with ThreadPoolExecutor(SENDERS) as pool:
            sending = pool.map(send_one, studies[:STUDIES])
            for count in range(10, STUDIES + 1, 10):
                wait_for(count)
                memory[count] = round(psutil.Process(node.pid).memory_info().rss / 2**30, 2)
            list(sending)
        print(f"{STUDIES} studies in {time.time() - started:.0f} s; GB by studies done: {memory}")
        time.sleep(3 * QUIET_SECONDS)
        for count, study in enumerate(studies[STUDIES:], len(list(arrivals.iterdir())) + 1):
            send_one(study)
            wait_for(count)
        time.sleep(3 * QUIET_SECONDS)
    finally:
        node.terminate()
        destination.terminate()
    came = [(dcmread(path).PatientID, path.stat().st_mtime) for path in arrivals.iterdir()]
    counts, waits = Counter(name for name, _ in came), {n: at - last_slice[n] for n, at in came}
    print(f"lost {len(studies) - len(counts)}, doubled {sum(n > 1 for n in counts.values())}")
    for title, part in (("among 5 senders", studies[:STUDIES]), ("alone", studies[STUDIES:])):
        seconds = [waits[study.name] for study in part]
        print(
            f"last slice to structure set, {title}: "
            f"median {median(seconds):.1f} s, at most {max(seconds):.1f} s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
