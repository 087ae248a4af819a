"""Running work on every core, in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from igre.system.devices import usable_cores

T = TypeVar("T")
R = TypeVar("R")

_limiting = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, unless another caller is doing so.

    The limit is the whole process's, and only the thread that set it can lift it.
    """
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes a millisecond, which is too long to spend on every image."""
    return ThreadpoolController()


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
