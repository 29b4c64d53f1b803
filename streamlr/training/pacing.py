"""Finding out whether two threads take SGD's steps faster than one. On a busy machine they do not."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_TURNS_BETWEEN_TRIES = 16


class Pace:
    """The weights are the same either way, so the clock may decide."""

    def __init__(self, most_threads: int) -> None:
        self.most_threads, self._turn = most_threads, 0
        self._row_seconds = dict.fromkeys(range(most_threads, 0, -1), 0.0)

    @contextmanager
    def timing(self, rows: int) -> Iterator[int]:
        """Yields the threads for these rows: as many as were lately faster, and now and then the other number."""
        self._turn += 1
        choose = min if self._turn % _TURNS_BETWEEN_TRIES else max
        threads = choose(self._row_seconds, key=self._row_seconds.__getitem__)
        started = time.perf_counter()
        yield threads
        seconds = (time.perf_counter() - started) / max(1, rows)
        self._row_seconds[threads] = (seconds + (self._row_seconds[threads] or seconds)) / 2
