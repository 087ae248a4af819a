"""Running work on every core, in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from igre.system.devices import usable_cores

T = TypeVar("T")
R = TypeVar("R")

_limiting, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is the whole process's, so the last to leave lifts it."""
    global _holders
    with _limiting:
        if not _holders:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _limiting:
            _holders -= 1
            if not _holders:
                _limit.close()


def ahead(work: Callable[[T], R], items: Sequence[T], batch_size: int = 1) -> Iterator[R]:
    """`map` on threads, a bounded number of items ahead of the consumer."""
    if len(items) == 1:  # starting a thread, and counting the cores, would only add to the wait
        yield work(items[0])
        return
    threads = usable_cores()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * max(threads, batch_size):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
