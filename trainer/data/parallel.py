"""Threads for reading and encoding. Arrow and NumPy release the GIL while they work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from trainer.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a chunk or two, so the count also bounds memory.
THREADS = min(8, usable_cores())


def in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads, which runs only a few items ahead of its consumer."""
    pending: deque[Future[Result]] = deque()
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:  # starting a thread would take longer than a small job
        yield from map(function, first)
        return
    with ThreadPoolExecutor(THREADS, "shardgrad-data") as pool:
        for item in chain((first.pop(0) for _ in range(2)), items):
            pending.append(pool.submit(function, item))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
