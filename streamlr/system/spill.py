"""Temporary files, for what does not fit in memory."""

import io
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np

from streamlr._kernels.reading.files import read_pieces
from streamlr.errors import StreamlrError
from streamlr.system.kinds import PathName
from streamlr.system.outputs import sync


def spill_folder(temp_dir: PathName | None) -> str:
    # /tmp is often held in memory, which is what a spill is meant to save.
    if temp_dir is None and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return os.fspath(temp_dir or tempfile.gettempdir())


@contextmanager
def _writing_in(folder: str) -> Iterator[None]:
    """The error of a write names no file, and would be taken for the output's."""
    try:
        yield
    except OSError as error:
        raise StreamlrError(f"cannot write temporary files in {folder}: {error.strerror}; see --temp-dir") from None


def _new_file(folder: str, named: bool) -> tuple[int, str]:
    """Its descriptor and its path. Without a name, even SIGKILL leaves nothing behind."""
    with _writing_in(folder):
        if named:
            return tempfile.mkstemp(prefix="streamlr-", dir=folder)
        with tempfile.TemporaryFile(dir=folder) as file:
            return os.dup(file.fileno()), ""


class _TemporaryFile(io.FileIO):
    def __init__(self, folder: str, named: bool) -> None:
        descriptor, path = _new_file(folder, named)
        super().__init__(descriptor, "r+")
        self.name = path
        self._folder = folder

    def write(self, data: Any) -> int:
        with _writing_in(self._folder):
            return super().write(data)

    def close(self) -> None:
        if self.name and not self.closed:
            with suppress(FileNotFoundError):
                os.unlink(self.name)
        super().close()


def temporary_file(temp_dir: PathName | None, named: bool = False) -> BinaryIO:
    """A file to write and read, which goes when it is closed, even on a full disk."""
    return io.BufferedRandom(_TemporaryFile(spill_folder(temp_dir), named))


class Spill:
    """A file of arrays. One thread at a time may append, and any may read.

    A `shared` one has a name, stays until its folder goes, and can be pickled for another process to read.
    """

    def __init__(self, temp_dir: PathName | None, shared: bool = False) -> None:
        self.folder = spill_folder(temp_dir)
        descriptor, self.path = _new_file(self.folder, named=shared)
        self._descriptor: int | None = descriptor
        self.size = 0
        self._close = weakref.finalize(self, os.close, descriptor)
        self._close.atexit = False

    def __getstate__(self) -> dict[str, Any]:
        """Pickling hands the file over, and NFS promises to show it elsewhere only once it is closed here."""
        if self._descriptor is not None:
            with _writing_in(self.folder):
                sync(self._descriptor)
            self._close()
            self._descriptor = None
        return {name: value for name, value in vars(self).items() if name != "_close"}

    def append(self, array: np.ndarray) -> int:
        """Returns where the array begins."""
        start, data = self.size, array.reshape(-1).view(np.uint8).data
        assert self._descriptor is not None, "it was handed over"
        with _writing_in(self.folder):
            while data:
                written = os.pwrite(self._descriptor, data, self.size)
                data, self.size = data[written:], self.size + written
        return start

    def read_into(self, out: np.ndarray, offset: int) -> np.ndarray:
        return self.gather(out, [offset], [out.nbytes], [0])

    def gather(self, out: np.ndarray, offsets: Any, sizes: Any, places: Any) -> np.ndarray:
        """Read pieces of the file to these places in `out`, all in bytes."""
        # A copy in another process opens the file for each read, so thousands of them need no descriptors.
        descriptor = os.open(self.path, os.O_RDONLY) if self._descriptor is None else self._descriptor
        try:
            pieces = np.array([offsets, sizes, places], np.int64).T
            if not read_pieces(descriptor, pieces, out.reshape(-1).view(np.uint8)):
                raise StreamlrError(f"a temporary file in {self.folder} was cut short")
        finally:
            if self._descriptor is None:
                os.close(descriptor)
        return out
