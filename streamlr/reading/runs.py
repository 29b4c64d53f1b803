"""Cutting a stream into runs of whole records."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.reading.records import find_records
from streamlr.errors import DataError
from streamlr.options import MAX_ROW_BYTES
from streamlr.reading import streams
from streamlr.reading.streams import Stream

Finder = Callable[[np.ndarray, bool, int], tuple[Column, np.ndarray, np.ndarray]]  # as find_records

TOO_LONG = "the row is longer than the limit of 64 MiB"
LONG_ROW = b"\xff" + TOO_LONG.encode()  # stands in for one that is skipped; it is not UTF-8, so it is a bad row


class Run(NamedTuple):
    """Consecutive whole records. `offsets` and `lines` have one more entry than there are records."""

    records: Column
    offsets: np.ndarray
    lines: np.ndarray
    records_before: int
    position: int  # of the records' data in the stream

    @property
    def data(self) -> np.ndarray:
        return self.records.data[: self.offsets[-1]]


def pass_long_row(stream: Stream, start: bytes, line: int, may_skip: bool, before: bytes = b"") -> None:
    """Put LONG_ROW in place of the row that begins with `start`, or raise. `before` is put back ahead of it."""
    if b"\n" in start:
        raise DataError(f"{stream.name}:{line}: {TOO_LONG} or opens a quote that never closes")
    if not may_skip:
        raise DataError(f"{stream.name}:{line}: {TOO_LONG}")
    has_feed, after = b"", b""
    while not has_feed and (data := stream.read(streams.CHUNK_BYTES)):
        _, has_feed, after = data.partition(b"\n")
    stream.put_first(before + LONG_ROW + b"\n" + after)


def runs(stream: Stream, most_rows: int, find: Finder = find_records, skips_long_rows: bool = False) -> Iterator[Run]:
    """A run's buffer is its own, and may be changed."""
    rest = np.empty(0, np.uint8)
    line = 1
    count = 0
    position = 0
    has_ended = False
    while not has_ended:
        buffer = np.empty(min(max(streams.CHUNK_BYTES, 2 * len(rest)), MAX_ROW_BYTES + 2), np.uint8)
        buffer[: len(rest)] = rest
        # Inside a long record, waiting for more saves searching the same bytes again and again.
        pause = streams.PAUSE_SECONDS if len(rest) < streams.CHUNK_BYTES else streams.LONGEST_WAIT_SECONDS
        size, has_ended = stream.fill(buffer[len(rest) :].data, pause)
        rest = buffer[: len(rest) + size]
        while len(rest):
            records, offsets, lines = find(rest, has_ended, most_rows)
            if len(records):
                yield Run(records, offsets, lines + line, count, position)
                rest = rest[offsets[-1] :]
                position += int(offsets[-1])
                line, count = line + int(lines[-1]), count + len(records)
            if len(records) < most_rows:
                break
        if len(rest) > MAX_ROW_BYTES + 1:
            pass_long_row(stream, rest.tobytes(), line, skips_long_rows)
            rest = rest[:0]
