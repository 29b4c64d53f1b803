"""Temporary files of arrays, for what does not fit in memory."""

import os
import tempfile
import weakref
from typing import Any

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


class Spill:
    """An append-only file that any thread may read.

    It has no name, so even SIGKILL leaves nothing behind. A `shared` one has a name,
    stays until its folder goes, and can be pickled for another process to read.
    """

    def __init__(self, temp_dir: PathName | None, shared: bool = False) -> None:
        self.folder = spill_folder(temp_dir)
        try:
            descriptor, self.path = tempfile.mkstemp(dir=self.folder) if shared else (self._anonymous(), "")
        except OSError as error:
            raise self._failure(error) from None
        self._descriptor: int | None = descriptor
        self.size = 0
        self._close = weakref.finalize(self, os.close, descriptor)
        self._close.atexit = False

    def _anonymous(self) -> int:
        with tempfile.TemporaryFile(dir=self.folder) as file:
            return os.dup(file.fileno())

    def _failure(self, error: OSError) -> StreamlrError:
        return StreamlrError(f"cannot write temporary files in {self.folder}: {error.strerror}; see --temp-dir")

    def __getstate__(self) -> dict[str, Any]:
        """Pickling hands the file over, and NFS promises to show it elsewhere only once it is closed here."""
        if self._descriptor is not None:
            try:
                sync(self._descriptor)
            except OSError as error:
                raise self._failure(error) from None
            self._close()
            self._descriptor = None
        return {name: value for name, value in vars(self).items() if name != "_close"}

    def append(self, array: np.ndarray) -> int:
        """Returns where the array begins."""
        start, data = self.size, array.reshape(-1).view(np.uint8).data
        assert self._descriptor is not None, "it was handed over"
        try:
            while data:
                written = os.pwrite(self._descriptor, data, self.size)
                data, self.size = data[written:], self.size + written
        except OSError as error:
            raise self._failure(error) from None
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
