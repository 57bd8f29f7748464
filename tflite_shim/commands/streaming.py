"""Works on many samples in threads, so that reading some overlaps with running others."""

from __future__ import annotations

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")
_MOST_THREADS = 8
_LARGEST_SHARE = 64
_SHARE_SECONDS = 0.02
_QUICK_SECONDS = 0.0005
_PROGRESS_SECONDS = 0.2


def in_threads(work: Callable[[list[_T]], list[_R]], items: Iterable[_T]) -> Generator[_R]:
    """The results, in order. Only a few shares of the items are under way at a time, so memory does not grow.

    Quick work is mostly Python, and threads would only fight for its lock. So they start once the work proves slow.
    """
    left, size, lag = iter(items), 1, 0.0
    while lag < _SHARE_SECONDS and (share := list(itertools.islice(left, size))):
        results, seconds = _timed(work, share)
        lag, size = max(lag + seconds - _QUICK_SECONDS * len(share), 0), _next_size(len(share), seconds)
        yield from results
    threads = min((os.cpu_count() or 1) + 1, _MOST_THREADS)
    pool, pending = ThreadPoolExecutor(threads), deque[Future[tuple[list[_R], float]]]()
    try:
        while True:
            while len(pending) <= threads and (share := list(itertools.islice(left, size))):
                pending.append(pool.submit(_timed, work, share))
            if not pending:
                return
            results, seconds = pending.popleft().result()
            size = _next_size(len(results), seconds)
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def _timed(work: Callable[[list[_T]], list[_R]], share: list[_T]) -> tuple[list[_R], float]:
    start = time.perf_counter()
    return work(share), time.perf_counter() - start


def _next_size(size: int, seconds: float) -> int:
    """A share grows while it is quick, as handing it to a thread or a process costs as much as a small invoke."""
    return max(min(int(size * _SHARE_SECONDS / (seconds or 1)), 2 * size, _LARGEST_SHARE), 1)


def with_progress(items: Iterable[_T], total: int, progress: Callable[[str], None]) -> Iterator[_T]:
    start = shown = 0.0
    for done, item in enumerate(items, 1):
        if done == 1:  # Its time includes compiling.
            start = shown = time.monotonic()
        elif done == total or time.monotonic() > shown + _PROGRESS_SECONDS:
            shown = time.monotonic()
            seconds = (shown - start) / (done - 1) * (total - done)
            left = f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"
            progress(f"sample {done:,} of {total:,}, {left} left")
        yield item
