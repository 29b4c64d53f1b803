"""Work on threads, with results in order and a cap on how many are in flight."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cache
from itertools import chain
from typing import Any
lazy from queue import SimpleQueue

from streamlr.system.cpus import available_cpus

_END: Any = object()
_ITEM_BYTES, _LEAST_BYTES = 2 << 20, 64 << 10  # what an item is taken to hold, and a result at the least
_READING_SECONDS = 1.0
_available_cpus = cache(available_cpus)


_thread = threading.local()


class _AbandonedError(Exception):
    pass


def give_up_if_unwanted() -> None:
    """For long work on a worker: raises once its results are no longer wanted, as after an interrupt."""
    if (workers := getattr(_thread, "workers", None)) and workers.is_stopped:
        raise _AbandonedError


def thread_count(threads: int | None) -> int:
    """The number asked for, or else the CPUs that this process may use."""
    return threads or _available_cpus()


class _Box:
    """For one item's outcome. `size` is what it is taken to hold, in bytes."""

    def __init__(self) -> None:
        self.outcome: tuple[Any, BaseException | None] | None = None
        self.size = _ITEM_BYTES


class _Lane:
    """A sequence of items. One worker at a time fetches from it, and queues a box for each item."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items, self.boxes = iter(items), deque[_Box]()
        self.is_busy = self.has_ended = False


class _Workers:
    """Each takes an item from the first lane that has one to give. So later lanes are read only by spare workers."""

    def __init__(
        self, function: Callable[[Any], Any], sequences: Iterable[Iterable[Any]], count: int, ahead: int, size_of: Any
    ) -> None:
        self._function = function
        self._count = count
        self._ahead = ahead
        self._size_of = size_of
        self._unopened = map(_Lane, sequences)
        self._lanes = deque[_Lane]()
        self._changed = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._reading: set[threading.Thread] = set()  # those that wait for an item
        self._held = 0
        self.is_stopped = False

    def _start_one(self) -> None:
        """Where the system has no room for another thread, those that run do all the work."""
        if len(self._threads) >= self._count:
            return
        thread = threading.Thread(target=self._work, daemon=True)  # one that is stuck on a pipe must not hold up exit
        try:
            thread.start()
        except RuntimeError, MemoryError:
            self._count = len(self._threads)
        else:
            self._threads.append(thread)

    def _stop(self) -> None:
        """Join the threads. One that waits for an item is given only so long, since a pipe may never send it."""
        with self._changed:
            self.is_stopped = True
            self._changed.notify_all()
            reading = set(self._reading)
        if threading.current_thread() in self._threads or sys.is_finalizing():  # the garbage collector ended the map
            return
        deadline = time.monotonic() + _READING_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic() if thread in reading else None)

    def _open_lane(self) -> _Lane | None:
        if lane := next(self._unopened, None):
            self._lanes.append(lane)
        return lane

    def _free_lane(self) -> _Lane | None:
        if not self._lanes:
            return self._open_lane()
        first = self._lanes[0]
        if not (first.is_busy or first.has_ended) and len(first.boxes) < self._ahead:
            return first
        if self._held - sum(box.size for box in first.boxes) >= self._ahead * _ITEM_BYTES:
            return None
        unfinished = [lane for lane in self._lanes if not lane.has_ended]
        free = next((lane for lane in unfinished if lane is not first and not lane.is_busy), None)
        return free or (self._open_lane() if len(unfinished) < self._count else None)

    def _work(self) -> None:
        _thread.workers = self
        while True:
            with self._changed:
                while not self.is_stopped and (lane := self._free_lane()) is None:
                    self._changed.wait()
                if self.is_stopped or lane is None:
                    return
                lane.is_busy = True
                self._reading.add(threading.current_thread())
            self._do_one(lane)

    def _do_one(self, lane: _Lane) -> None:
        box, (item, error) = _Box(), outcome_of(next, lane.items, _END)
        with self._changed:
            lane.is_busy = False
            self._reading.remove(threading.current_thread())
            lane.has_ended = item is _END or error is not None
            self._changed.notify_all()
            if item is _END or self.is_stopped:
                return
            lane.boxes.append(box)
            self._held += box.size
            self._start_one()  # one more thread for each item found, so that a small input starts few
        outcome = (None, error) if error else outcome_of(self._function, item)
        size = max(_LEAST_BYTES, self._size_of(outcome[0])) if self._size_of and not outcome[1] else box.size
        with self._changed:
            box.outcome, box.size, self._held = outcome, size, self._held + size - box.size
            self._changed.notify_all()

    def _next_box(self) -> _Box | None:
        """Once it is filled. It stays in its lane."""
        with self._changed:
            while self._lanes or self._open_lane():
                first = self._lanes[0]
                if first.boxes and first.boxes[0].outcome:
                    return first.boxes[0]
                if first.has_ended and not first.boxes:
                    self._lanes.popleft()
                    self._changed.notify_all()
                else:
                    self._changed.wait()
        return None

    def results(self) -> Generator[Any]:
        try:
            with self._changed:
                self._start_one()
            if not self._threads:
                yield from map(self._function, chain.from_iterable(lane.items for lane in self._unopened))
            while (box := self._next_box()) and box.outcome:
                if box.outcome[1] is not None:
                    raise box.outcome[1]
                yield box.outcome[0]
                with self._changed:
                    self._held -= self._lanes[0].boxes.popleft().size
                    box = None
                    self._changed.notify_all()
        finally:
            self._stop()


def outcome_of(function: Callable[..., Any], *arguments: Any) -> tuple[Any, BaseException | None]:
    try:
        return function(*arguments), None
    except BaseException as error:
        return None, error


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """Like map(), for a caller that does little with each result."""
    return map_across(function, [items], threads)


def map_across[Item, Result](
    function: Callable[[Item], Result],
    sequences: Iterable[Iterable[Item]],
    threads: int | None,
    size_of: Callable[[Result], int] | None = None,
) -> Iterator[Result]:
    """ordered_map over one sequence after another, though several may be read at once.

    Small results let later sequences run far ahead, so it helps to say how many bytes a result holds.
    """
    if (count := thread_count(threads)) == 1:
        return map(function, chain.from_iterable(sequences))
    return _Workers(function, sequences, count, 2 * count, size_of).results()


def map_from_here[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """ordered_map, but the caller's thread fetches the items, as an iterator over a database's cursor needs."""
    if (count := thread_count(threads)) == 1:
        yield from map(function, items)
        return
    ahead, unfetched, fetched = 2 * count, iter(items), SimpleQueue[Any]()
    with closing(_Workers(function, [iter(fetched.get, _END)], count, ahead, None).results()) as results:
        try:
            in_flight = 0
            while True:
                item, error = outcome_of(next, unfetched, _END)
                if item is _END or error is not None:
                    break
                fetched.put(item)
                in_flight += 1
                if in_flight == ahead:
                    yield next(results)
                    in_flight -= 1
        finally:
            fetched.put(_END)
        yield from results
    if error is not None:  # after the errors of earlier items
        raise error


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], count: int, ahead: int
) -> Iterator[Result]:
    """map() on `count` other threads. They fetch the items too, so a result never waits for input that has not come."""
    return _Workers(function, [items], count, ahead, None).results() if count else map(function, items)
