"""Getting weights from Hugging Face."""

import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub

from igre.backbones.cache import cache_root, lock_of
from igre.backbones.folders import CONFIG, WEIGHTS
from igre.errors import BackboneError
from igre.types import Progress

PATIENCE = 6
"""Seconds to wait for a first answer. Left to itself, the client goes on trying for minutes."""


def already_here(repository: str, revision: str | None) -> Path | None:
    """The weights, if another program has put them in Hugging Face's own cache."""
    path = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS, revision=revision)
    return Path(path) if isinstance(path, str) else None


def reach(repository: str, revision: str | None) -> str:
    """The commit that a revision stands for. With no network, this fails within seconds."""
    url = huggingface_hub.hf_hub_url(repository, CONFIG, revision=revision)
    answer: Future[str] = Future()

    def ask() -> None:
        try:
            answer.set_result(str(huggingface_hub.get_hf_file_metadata(url).commit_hash))
        except Exception as error:
            answer.set_exception(error)

    # A socket's timeout covers neither looking the name up nor trying each of its addresses.
    threading.Thread(target=ask, daemon=True).start()
    with _explained(repository):
        return answer.result(PATIENCE)


@contextmanager
def downloaded(repository: str, commit: str, progress: Progress) -> Iterator[Path]:
    """The weights in a scratch folder of igre's cache, for the caller to move into place."""
    scratch, stage = cache_root() / "download", "Downloading the backbone (once)"
    with lock_of(cache_root(), "download"):
        try:
            progress(stage, 0, 0)
            with _explained(repository):
                path = huggingface_hub.hf_hub_download(
                    repository, WEIGHTS, revision=commit, local_dir=scratch, force_download=True
                )
            progress(stage, 1, 1)
            yield Path(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client passes on its HTTP library's errors
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise BackboneError(
            f"Cannot download {repository} from huggingface.co ({cause}). A backbone's first use "
            "needs the network, and so does replacing damaged weights. Connect and try again, or "
            "bring it from another machine with `igre copy-backbone` and give --backbone FOLDER."
        ) from error
