"""Kill a writer at moments spread over its write, and print what each kill left.

It is a process of its own, so that it can fork safely. A writer is killed after a counted number
of calls, which reaches every step of the write on a machine of any speed.
"""

import json
import os
import signal
import sys
from collections import Counter
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from helpers import blobs

from igre import Classifier
from igre.storage import locking

path = Path(sys.argv[1])
original = path.read_bytes()


def write(kill_at):
    """Write a lesson, and return the number of calls that the write made."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1
        if calls == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    with Classifier.editing(path) as model:
        model.learn(*blobs({"c": 5}))
        sys.setprofile(count)
    sys.setprofile(None)
    return calls


# The first write, and the first after an undo, fill caches and so make more calls than later ones.
for _ in range(3):
    total = write(None)
    Classifier.undo(path)
outcomes = Counter()
for step in range(250):
    if not (child := os.fork()):
        write(1 + step * total // 250)
        os._exit(0)
    killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
    if path.read_bytes() == original:
        outcomes["old"] += killed
    else:
        assert list(Classifier.load(path).classes) == ["a", "b", "c"]
        outcomes["new"] += killed
        Classifier.undo(path)
        assert path.read_bytes() == original
write(None)
assert len(list(locking.history_folder(path).glob("*.*"))) == 1, "a killed writer's files remain"
print(json.dumps(outcomes))
