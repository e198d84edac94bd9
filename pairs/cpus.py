"""Work on several threads, and how many to start. A container or a job scheduler may allow far fewer CPUs."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_worker, _limits_lock = threading.local(), threading.RLock()
_limits: list[Any] = []
_thread_pools = cache(ThreadpoolController)


def usable_cpus() -> int:
    """The CPUs within this process's affinity and its container's quota."""
    return cpu_count()


def compute_threads() -> int:
    """For arithmetic, which gains nothing from hyper-threading: ``OMP_NUM_THREADS``, or else the usable cores.

    On a thread of ``map_on_cores`` it is 1, since the other cores have items of their own.
    """
    if getattr(_worker, "is_one_of_many", False):
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (int(asked) if asked.isdecimal() else 0) or cpu_count(only_physical_cores=True)


def map_on_cores(work: Callable[[T], R], items: Iterable[T]) -> Generator[tuple[T, R], None, None]:
    """Each item with its result, in order, with one item on each core and as many read ahead.

    Fewer items than cores are worked on one by one, and each may then use all cores. Closing waits for the threads.
    """
    threads, rest = compute_threads(), iter(items)
    first = list(islice(rest, threads))
    with _one_blas_thread():
        if threads == 1 or len(first) < threads:
            yield from ((item, work(item)) for item in chain(first, rest))
        else:
            yield from _map_on_threads(work, chain(first, rest), threads)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """On small matrices, BLAS's own threads spin on cores that others need, and their number changes the rounding.

    The limit is the whole process's, so of overlapping callers the last to leave restores what the first one found.
    """
    with _limits_lock:
        _limits.append(_thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limits_lock:
            _limits.pop().restore_original_limits()


def _map_on_threads(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[tuple[T, R]]:
    pending: deque[tuple[T, Future[R]]] = deque()
    with ThreadPoolExecutor(threads, initializer=lambda: setattr(_worker, "is_one_of_many", True)) as pool:
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) == 2 * threads:
                item, future = pending.popleft()
                yield item, future.result()
        yield from ((item, future.result()) for item, future in pending)
