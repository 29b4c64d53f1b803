"""Tasks on a Dask cluster. Dask does all the scheduling, transport and retrying.

Tasks take their input from shared storage and leave their results there, so a worker that dies
holds nothing that cannot be made again.
"""

import logging
import os
import pickle
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import streamlr
from streamlr.errors import OptionError, StreamlrError
from streamlr.options import RunOptions
from streamlr.reading.files import InputFile, input_files
from streamlr.reading.records import Request
from streamlr.reading.sources import split_file, with_trained_format
from streamlr.system.extras import require
from streamlr.system.outputs import lock
from streamlr.system.progress import progress

_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 20, 512 << 20
_DOCUMENTS_PER_TASK = 2000
_FOLDER_PREFIX = ".streamlr-job-"


def pieces_of(source: Any, request: Request) -> tuple[list[list[InputFile]], Request]:
    """The files of each task, and how to read them. They depend on the files alone, and not on the cluster's size."""
    files = input_files(source)
    if files is None or not all(os.path.isfile(file.path) and file.path != "-" for file in files):
        raise OptionError("--scheduler needs files that the workers can open, not a pipe or Python objects")
    request = replace(request, options=with_trained_format(files, request.options, request.trained))
    if request.options.format == "documents":  # a document's path is part of its answer, so it stays as it was given
        named = [file._replace(opener=partial(open, os.path.abspath(file.path), "rb")) for file in files]
        return [
            named[start : start + _DOCUMENTS_PER_TASK] for start in range(0, len(named), _DOCUMENTS_PER_TASK)
        ], request
    size = min(max(sum(os.path.getsize(file.path) for file in files) // 16, _SMALLEST_PIECE), _LARGEST_PIECE)
    absolute = (file._replace(path=os.path.abspath(file.path)) for file in files)
    return [[piece] for file in absolute for piece in split_file(file, request, size)], request


@lru_cache(maxsize=1)
def _load_task(path: str) -> Callable[[Any], Iterable[Any]]:
    return pickle.loads(Path(path).read_bytes())


def _run_task(task_path: str, version: str, item: bytes) -> str | Exception:
    """Returns the file with the task's results. An error is a result too, which Dask need not log."""
    folder = os.path.dirname(task_path)
    if version != streamlr.__version__:
        return StreamlrError(f"a worker has streamlr {streamlr.__version__}, but this is {version}")
    if not os.path.exists(task_path):
        return StreamlrError(f"a worker cannot see {folder}; give a --temp-dir on storage that all workers share")
    try:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            for result in _load_task(task_path)(pickle.loads(item)):
                pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
    except (OSError, StreamlrError) as error:
        return error
    return file.name


class Cluster:
    def __init__(self, client: Any, folder: str, threads: int | None) -> None:
        self._client, self.folder = client, folder
        self.on_worker = RunOptions(threads=threads or 1, temp_dir=folder)

    def stream(self, task: Callable[[Any], Iterable[Any]], items: Sequence[Any], description: str) -> Iterator[Any]:
        """All that the task yields for each item, in order."""
        import cloudpickle
        from distributed import KilledWorker

        with (
            tempfile.NamedTemporaryFile(dir=self.folder) as task_file,
            progress(description, len(items), " tasks") as advance,
        ):
            cloudpickle.dump(task, task_file)
            task_file.flush()
            window, waiting = 2 * sum(self._client.nthreads().values()) + 2, deque(items)
            running: deque[Any] = deque()
            while waiting or running:
                while waiting and len(running) < window:
                    item = pickle.dumps(waiting.popleft())  # opaque, or Dask would take a tuple for a task
                    running.append(
                        self._client.submit(_run_task, task_file.name, streamlr.__version__, item, pure=False)
                    )
                try:
                    outcome = running.popleft().result()
                except KilledWorker:
                    raise StreamlrError("a task killed every worker that tried it; see the workers' logs") from None
                except (OSError, CancelledError) as error:
                    raise StreamlrError(f"lost the Dask scheduler: {error}") from None
                if isinstance(outcome, Exception):
                    raise outcome
                with open(outcome, "rb") as results:
                    while results.peek(1):
                        yield pickle.load(results)
                os.unlink(outcome)
                advance(1)


@contextmanager
def _job_folder(parent: str) -> Iterator[str]:
    """A private folder. One that a killed run left behind is no longer locked, and is removed here."""
    for marker in Path(parent).glob(f"{_FOLDER_PREFIX}*/lock"):
        with suppress(OSError, StreamlrError), open(marker, "r+") as abandoned:
            lock(abandoned.fileno(), marker)
            shutil.rmtree(marker.parent)
    try:
        folder = tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise StreamlrError(f"cannot write in {parent}: {error.strerror}; give a shared --temp-dir") from None
    with folder as path, open(f"{path}/new", "w") as held:
        lock(held.fileno(), path)
        os.rename(held.name, f"{path}/lock")
        yield path


@contextmanager
def connect(run: RunOptions) -> Iterator[Cluster]:
    distributed = require("distributed", "--scheduler")
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = distributed.Client(run.scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StreamlrError(f"cannot reach a Dask scheduler at {run.scheduler}: {error}") from None
    with _job_folder(os.path.abspath(run.temp_dir or ".")) as folder, client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise StreamlrError(f"the Dask scheduler at {run.scheduler} has no workers") from None
        yield Cluster(client, folder, run.threads)
