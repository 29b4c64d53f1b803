"""What a caller may give as input: paths, folders, pairs and data frames."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

from streamlr.errors import OptionError
from streamlr.options import RunOptions
from streamlr.reading.binary import LABELS_SUFFIX
from streamlr.reading.formats import file_chunks
from streamlr.reading.objects import frame_chunks, pair_chunks
from streamlr.reading.records import Chunk, Piece, Records, Request
from streamlr.system.outputs import PathName
from streamlr.system.parallel import ordered_map
from streamlr.system.progress import progress

Result = TypeVar("Result")

_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp", "~")


def is_unfinished(name: str) -> bool:
    """Whether the name marks a file that is hidden, or still being written."""
    return name.startswith((".", "~$")) or name.endswith(_UNFINISHED)


def files_in(folder: PathName, leave_out: PathName | None = None) -> Iterator[str]:
    """The finished files in a folder and its subfolders, by name."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_unfinished(entry.name) or entry.name in ("_SUCCESS", "_temporary", "__MACOSX"):
            continue
        if entry.is_dir(follow_symlinks=False):
            if not (leave_out and os.path.samefile(entry.path, leave_out)):
                yield from files_in(entry.path, leave_out)
        elif entry.is_file() and not entry.name.endswith(".npy" + LABELS_SUFFIX):
            yield entry.path


def paths_of(source: Any) -> list[str] | None:
    """The files that a source names, or None if it holds rows itself."""
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not (isinstance(paths, list | tuple) and paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        return None
    files: list[str] = []
    for path in map(os.fspath, paths):
        if path != "-":
            os.stat(path)  # a misspelt last file must not be found after the work on the others
        files += files_in(path) if path != "-" and os.path.isdir(path) else [path]
    return files


def _chunks(source: Any, request: Request, temp_dir: str | None) -> tuple[Iterable[Chunk], int | None]:
    """The chunks, and their size in bytes if that is known."""
    if isinstance(source, Piece):
        return file_chunks(source, request, temp_dir), None
    if (paths := paths_of(source)) is not None:
        size = sum(map(os.path.getsize, paths)) if all(map(os.path.isfile, paths)) else None
        return chain.from_iterable(file_chunks(Piece(path), request, temp_dir) for path in paths), size
    if hasattr(source, "itertuples"):
        return frame_chunks(source, request), None
    if isinstance(source, tuple) and len(source) == 2 and hasattr(source[0], "dtype"):
        source = zip(*source, strict=True)  # a column of labels and a column of texts
    if not isinstance(source, Iterable):
        raise OptionError("the input is a path, a list of paths, (label, text) pairs or a data frame")
    return pair_chunks(source, request), None


def map_records(
    function: Callable[[Records], Result], source: Any, request: Request, run: RunOptions, description: str
) -> Iterator[Result]:
    """Apply a function to each chunk of the input, on threads. The results come in input order."""

    def work(chunk: Chunk) -> tuple[Result, int]:
        records = chunk()
        return function(records), len(records) if size is None else records.file_bytes

    chunks, size = _chunks(source, request, run.temp_dir)
    with progress(description, size, " rows" if size is None else "B") as advance:
        for result, amount in ordered_map(work, chunks, run.threads):
            advance(amount)
            yield result
