"""How long the cache keeps the graphs of adapted backbones.

Such a graph holds what a lesson taught the backbone, and can always be made again from its model.
So only a few stay, and none for long after its last use.
"""

import re
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from igre.backbones.cache import cache_root
from igre.backbones.spec import BackboneSpec

MOST_KEPT, MOST_DAYS = 4, 30
_MARK = "adapted-"


def prefix_of(spec: BackboneSpec) -> str:
    """What the names of a backbone's graphs start with."""
    return f"{_MARK}{spec.adaptation}." if spec.adaptation else ""


def sweep() -> None:
    """Delete the graphs of all adaptations but the few that were used last, and lately."""
    with suppress(OSError):  # another process is sweeping
        found = _files()
        used = {key: max(one.stat().st_mtime for one in each) for key, each in found.items()}
        for place, key in enumerate(sorted(used, key=used.__getitem__, reverse=True)):
            if place >= MOST_KEPT or time.time() - used[key] > MOST_DAYS * 86_400:
                _delete(found[key])


def discard(spec: BackboneSpec) -> None:
    """Delete the graphs of one adapted backbone."""
    _delete(_files()[spec.adaptation or ""])


def _files() -> dict[str, list[Path]]:
    """For each adaptation its graphs, their notes, and the folders in which they were written."""
    found = defaultdict(list)
    for path in cache_root().glob(f"*/*{_MARK}*"):
        if match := re.search(f"{_MARK}([0-9a-f]+)[.-](int8|float32)", path.name):
            found[match[1]].append(path)
    return found


def _delete(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # the cache is read-only, or Windows has the file open
            shutil.rmtree(path) if path.is_dir() else path.unlink()
