"""Load `igre serve` on loopback with 16 clients while lessons arrive.

    python benchmarks/serve_load.py PHOTOS [--seconds 60]

PHOTOS is a folder of class folders. The exit status is 0 if no request failed, no lesson was lost,
memory stayed flat, and the server reached 80% of the images a second of `igre predict`.

The served rate counts predictions only. The lessons' images take the same cores, but are not
counted. The rate of `igre predict` leaves out its start-up, as the server's does.
"""

import argparse
import http.client
import io
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from igre import Classifier
from igre.data.images import read_image
from igre.data.sources import Reading, read_labelled
from igre.system.devices import usable_cores

IGRE = [sys.executable, "-m", "igre"]
CLIENTS, LESSON_IMAGES, LESSON_SECONDS = 16, 10, 5
LEAST_RATIO, MOST_GROWTH = 0.8, 0.1


def command_seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([*IGRE, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def command_rate(model, folder, paths):
    """Images a second of `igre predict` on the folder, less the time that one image takes."""
    start_up = min(command_seconds("predict", model, paths[0]) for _ in range(2))
    return (len(paths) - 1) / (command_seconds("predict", model, folder) - start_up)


def predict_until(end, port, images):
    """One client's statuses. It is http.client, which takes the least of the server's cores."""
    statuses = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for image in itertools.takewhile(lambda _: time.monotonic() < end, itertools.cycle(images)):
            try:
                connection.request("POST", "/predict", image)
                answer = connection.getresponse()
                answer.read()
                statuses.append(answer.status)
            except (OSError, http.client.HTTPException):
                return [*statuses, None]
    return statuses


def distinct_photos(images):
    """The photos over and over, but cropped anew in each round, since igre skips repeats."""
    for margin in itertools.count(1):
        for image in images:
            picture = read_image(image)
            cropped = picture.crop((margin, 0, picture.width, picture.height))
            cropped.save(file := io.BytesIO(), "JPEG", quality=90)
            yield file.getvalue()


def teach_until(end, port, images):
    """The status of each lesson, by the name of the new class that it taught."""
    statuses, supply = {}, distinct_photos(images)
    while (start := time.monotonic()) < end:
        label = f"lesson {len(statuses)}"
        files = [("images", image) for image in itertools.islice(supply, LESSON_IMAGES)]
        url = f"http://127.0.0.1:{port}/learn"
        try:
            answer = httpx.post(
                url, data={"label": label}, files=files, timeout=60, trust_env=False
            )
            statuses[label] = answer.status_code
        except httpx.HTTPError:
            statuses[label] = None
        time.sleep(max(min(start + LESSON_SECONDS, end) - time.monotonic(), 0))
    return statuses


def megabytes_until(end, pid):
    """A process's resident memory, once a second."""
    samples = []
    while time.monotonic() < end:
        samples.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024)
        time.sleep(max(min(1, end - time.monotonic()), 0))
    return samples


def load(model, images, seconds):
    """The predictions' statuses, the lessons' statuses, the memory samples and the time taken."""
    command = [*IGRE, "serve", str(model), "--port", "0"]
    with (
        model.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
        ThreadPoolExecutor(CLIENTS + 1) as pool,
    ):
        try:
            if not (port := urlsplit(server.stdout.readline().strip()).port):
                sys.exit(model.with_suffix(".log").read_text())
            start = time.monotonic()
            end = start + seconds
            clients = [
                pool.submit(predict_until, end, port, images[first:] + images[:first])
                for first in range(CLIENTS)
            ]
            teacher = pool.submit(teach_until, end, port, images)
            memory = megabytes_until(end, server.pid)
            statuses = [status for client in clients for status in client.result()]
            elapsed = time.monotonic() - start
            return statuses, teacher.result(), memory, elapsed
        finally:
            server.kill()  # with no warning, so that only what is on disk counts as learned


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="A folder of class folders.")
    parser.add_argument("--seconds", type=float, default=60, help="From 4 to 3600.")
    parser.add_argument("--backbone", help="By default, igre's own default.")
    arguments = parser.parse_args()
    if not 4 <= arguments.seconds <= 3600:
        parser.error("--seconds must be from 4 to 3600")
    paths = read_labelled(arguments.photos, None, Reading())[0].sources
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "load.igre"
        backbone = ["--backbone", arguments.backbone] if arguments.backbone else []
        command_seconds("learn", model, arguments.photos, *backbone)
        baseline = command_rate(model, arguments.photos, paths)
        images = [path.read_bytes() for path in paths]
        statuses, lessons, memory, elapsed = load(model, images, arguments.seconds)
        on_disk = Classifier.load(model).classes

    taught = [label for label, status in lessons.items() if status == 200]
    served, quarter = statuses.count(200) / elapsed, max(len(memory) // 4, 1)
    learned = len(taught) * LESSON_IMAGES / elapsed
    early = statistics.median(memory[quarter : 2 * quarter])  # the first quarter is warming up
    late = statistics.median(memory[-quarter:])
    failed = sum(status != 200 for status in (*statuses, *lessons.values()))
    lost = sum(on_disk.get(label) != LESSON_IMAGES for label in taught)
    met = not (failed or lost) and late <= early * (1 + MOST_GROWTH)
    met = met and served >= LEAST_RATIO * baseline > 0
    figures = {
        "cores": usable_cores(),
        "clients": CLIENTS,
        "seconds": round(elapsed, 1),
        "igre predict, images a second (start-up not counted)": round(baseline, 1),
        "served, images a second (lesson images not counted)": round(served, 1),
        "ratio": round(served / baseline, 3),
        "lesson images a second": round(learned, 1),
        "ratio if lesson images counted (not the goal)": round((served + learned) / baseline, 3),
        "requests": len(statuses) + len(lessons),
        "failed requests": failed,
        "lessons": len(taught),
        "lost lessons": lost,
        "memory early, MiB (median of the second quarter)": round(early),
        "memory late, MiB (median of the last quarter)": round(late),
        "goal met": met,
    }
    print(json.dumps(figures, indent=2))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
