"""Work on threads, with results in order and a cap on how many are in flight."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from streamlr.system.cpus import available_cpus

Item = TypeVar("Item")
Result = TypeVar("Result")
_END: Any = object()
_available_cpus = cache(available_cpus)


def thread_count(threads: int | None) -> int:
    """The number asked for, or else the CPUs that this process may use."""
    return threads or _available_cpus()


class _Workers:
    """Each worker takes the next item, queues a box for its outcome, and then fills that box."""

    def __init__(self, function: Callable[[Any], Any], items: Iterator[Any], ahead: int) -> None:
        self._function, self._items = function, items
        self._fetching, self.room = threading.Lock(), threading.Semaphore(ahead)
        self.boxes: SimpleQueue[SimpleQueue[tuple[Any, BaseException | None]]] = SimpleQueue()
        self.stopped = False

    def start(self, count: int) -> None:
        # A worker may be stuck reading a pipe; it must not keep the process alive.
        threading.Thread(target=self._work, args=(count - 1,), daemon=True).start()

    def _work(self, others: int) -> None:
        while self.room.acquire() and self._do_one(others):
            others = 0

    def _do_one(self, others: int) -> bool:
        box: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        try:
            with self._fetching:
                if self.stopped:
                    return False
                try:
                    item = next(self._items, _END)
                except BaseException:
                    self.stopped = True
                    raise
                finally:
                    self.boxes.put(box)
                if item is _END:
                    self.stopped = True
            if others and item is not _END:  # one more thread for each item found, so a small input starts few
                self.start(others)
            box.put((item if item is _END else self._function(item), None))
        except BaseException as error:
            box.put((None, error))
        return not self.stopped


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int | None) -> Iterator[Result]:
    """Like map(), for a caller that does little with each result."""
    count = thread_count(threads)
    return map_ahead(function, items, count if count > 1 else 0, 2 * count)


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], count: int, ahead: int) -> Iterator[Result]:
    """map() on `count` other threads. They fetch the items too, so a result never waits for input that has not come."""
    if count == 0:
        yield from map(function, items)
        return
    workers = _Workers(function, iter(items), ahead)
    workers.start(count)
    try:
        while True:
            result, error = workers.boxes.get().get()
            if error is not None:
                raise error
            if result is _END:
                return
            yield result
            workers.room.release()
    finally:
        workers.stopped = True
        workers.room.release(count)
        while not workers.boxes.empty():
            workers.boxes.get().get()
