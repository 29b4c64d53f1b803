"""Work on threads, with results in order and a cap on how many are in flight."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """The number asked for, or else the CPUs that this process may use."""
    if threads:
        return threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None, ahead: int | None = None
) -> Iterator[Result]:
    """Like map(). The workers fetch the items too, so a result never waits for input that has not come."""
    workers = thread_count(threads)
    if workers == 1:
        yield from map(function, items)
        return

    remaining = iter(items)
    fetching, stopped = threading.Lock(), threading.Event()
    room = threading.Semaphore(ahead or 2 * workers)
    promised: SimpleQueue[SimpleQueue[tuple[Any, BaseException | None]]] = SimpleQueue()

    def work(others: int) -> None:
        while room.acquire():
            outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
            with fetching:
                if stopped.is_set():
                    return
                try:
                    item = next(remaining)
                except BaseException as error:
                    stopped.set()
                    outcome.put((None, error))
                    return
                finally:
                    promised.put(outcome)
            try:
                if others:  # one more thread for each item found, so a small input starts few
                    start(others - 1)
                    others = 0
                outcome.put((function(item), None))
            except BaseException as error:
                outcome.put((None, error))
            del item

    def start(others: int) -> None:
        # A worker may be stuck reading a pipe; it must not keep the process alive.
        threading.Thread(target=work, args=(others,), daemon=True).start()

    start(workers - 1)
    try:
        while True:
            result, error = promised.get().get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            yield result
            room.release()
    finally:
        stopped.set()
        room.release(workers)
        while not promised.empty():
            promised.get().get()
