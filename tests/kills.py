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
from igre.storage.model import last_file

path = Path(sys.argv[1])
LESSON = blobs({"a": 5, "c": 5}, seed=1)
original = Classifier.load(path).predict(LESSON[0])


def write(kill_at):
    """Write a lesson, and return the number of calls that the write made."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1
        if calls == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    with Classifier.editing(path) as model:
        model.learn(*LESSON)
        sys.setprofile(count)
    sys.setprofile(None)
    return calls


# Once caches and the history are full, every write makes about as many calls.
for _ in range(25):
    total = write(None)
    Classifier.undo(path)
outcomes = Counter()
for step in range(250):
    before, listed = path.read_bytes(), Classifier.history(path)
    if not (child := os.fork()):
        write(1 + step * total // 250)
        os._exit(0)
    killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
    model = Classifier.load(path)
    if path.read_bytes() == before:
        outcomes["old"] += killed
        assert Classifier.history(path) == listed
        assert model.learn(*LESSON).extended == {"a": 5}, "a lesson that was lost counts as taught"
    else:
        outcomes["new"] += killed
        assert model.classes == {"a": 10, "b": 5, "c": 5}
        assert model.learn(*LESSON).repeated == {"a": 5, "c": 5}
        Classifier.undo(path)
        assert Classifier.load(path).predict(LESSON[0]) == original
write(None)
assert not last_file(Classifier.load(path)).strays(), "a killed writer's files remain"
print(json.dumps(outcomes))
