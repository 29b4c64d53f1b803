"""Reading a source twice, though it may be a pipe or an iterator."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from streamlr.reading.files import paths_of
from streamlr.system.spill import spill_folder


@contextmanager
def rereadable(source: Any, temp_dir: str | None) -> Iterator[Any]:
    """The source, with a temporary copy in place of each pipe."""
    if (paths := paths_of(source)) is None:
        yield list(source) if isinstance(source, Iterator) else source
    elif all(map(os.path.isfile, paths)):
        yield source
    else:
        with ExitStack() as copies:
            yield [path if os.path.isfile(path) else _copied(path, copies, temp_dir) for path in paths]


def _copied(path: str, copies: ExitStack, temp_dir: str | None) -> str:
    copy = copies.enter_context(tempfile.NamedTemporaryFile(prefix="pipe-", dir=spill_folder(temp_dir)))  # noqa: SIM115
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as pipe:
        shutil.copyfileobj(pipe, copy)
    copy.flush()
    return copy.name
