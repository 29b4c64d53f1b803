"""Scoring a folder again and again, doing only what is new.

For each scored file, `.streamlr/records/NAME.json` in the output folder says which bytes were scored
and by which model. A record is removed before its output is replaced and written after, so a kill at
any moment leaves at worst a file that the next run scores again.
"""

import json
import math
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from streamlr.errors import OptionError, StreamlrError, describe
from streamlr.reading.files import InputFile, files_in, is_unfinished
from streamlr.scoring.predicting import Prediction
from streamlr.scoring.summary import Tally
from streamlr.system.kinds import ARCHIVES, extension
from streamlr.system.locks import is_abandoned, lock
from streamlr.system.outputs import TEMPORARY_SUFFIX, open_output
from streamlr.system.parallel import map_ahead, thread_count
from streamlr.system.progress import progress
from streamlr.system.rereading import stamp_of

STATE_FOLDER = ".streamlr"
_SMALL_FILE_BYTES = 1 << 18  # on average. The work on such files is nearly all Python, and threads would only queue.
_FILES_AHEAD = 256  # of a large one that is still being scored


@dataclass
class FileResult:
    path: str
    status: str  # scored, unchanged, still being written, or failed
    tally: Tally | None = None
    error: StreamlrError | None = None


class _StillChangingError(Exception):
    pass


def _content_hash(path: str) -> str:
    digest = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while data := file.read(1 << 18):
            digest.update(data)
    return digest.hexdigest()


def _make_folder_of(path: str) -> None:
    if not os.path.isdir(folder := os.path.dirname(path)):
        os.makedirs(folder, exist_ok=True)


def _named_inputs(inputs: Sequence[str], folder: Path) -> dict[str, InputFile]:
    """Each file by its name below the output folder."""
    found: dict[str, InputFile] = {}
    for given in inputs:
        if os.path.isdir(given):
            if folder.exists() and folder.samefile(given):
                raise OptionError(f"{given} is both an input and the output folder")
            files = files_in(given, folder)
        elif given != "-" and os.stat(given) and os.path.isfile(given):
            files = [] if is_unfinished(os.path.basename(given)) else [InputFile(given)]
        else:
            raise OptionError("--output-dir needs files or folders, not a pipe")
        for file in files:
            other = found.setdefault(file.inner_path or os.path.basename(file.path), file)
            if os.path.realpath(other.path) != os.path.realpath(file.path):
                raise OptionError(f"{other.path} and {file.path} would have the same output in {folder}")
    return found


class FolderScorer:
    def __init__(self, prediction: Prediction, model_path: str | None, folder: str, rescore: bool) -> None:
        self._prediction, self._model_path, self._folder, self._rescore = prediction, model_path, Path(folder), rescore
        self._model_id = prediction.model.fingerprint or xxh3_128(pickle.dumps(prediction.model)).hexdigest()
        options = prediction.reading.changed() | prediction.output.changed()
        self._options = json.loads(json.dumps(options))

    def _output_name(self, name: str) -> str:
        output = self._prediction.output
        if output.output_format or not output.writes_records:
            return f"{name}.scores.{output.output_format or 'tsv'}"
        if InputFile(name).named_format == "excel":
            return f"{name}.csv"
        return f"{name}.txt" if extension(name) in ARCHIVES else name

    def _record_path(self, name: str) -> str:
        return os.path.join(self._folder, STATE_FOLDER, "records", f"{name}.json")

    def _write_record(self, name: str, record: dict[str, Any]) -> None:
        """It need not reach the disk whole: without it, the file is only scored again."""
        path = self._record_path(name)
        _make_folder_of(path)
        with open(path, "wb", buffering=0) as file:
            file.write(json.dumps(record).encode() + b"\n")

    def _is_done(self, name: str, path: str, stamp: list[int]) -> bool:
        try:
            with open(self._record_path(name), "rb") as file:
                record = json.load(file)
            is_current = (record["model_id"], record["options"]) == (self._model_id, self._options)
            if (self._rescore and not is_current) or not (self._folder / record["output"]).exists():
                return False
            if record["stamp"] == stamp:
                return True
            if record["stamp"][0] != stamp[0] or record["xxh3_128"] != _content_hash(path):
                return False
        except (FileNotFoundError, LookupError, TypeError, ValueError):
            return False
        self._write_record(name, record | {"stamp": stamp})  # it was only touched or copied
        return True

    def _score(self, name: str, source: InputFile, prediction: Prediction, result: FileResult) -> None:
        path, output = source.path, os.path.join(self._folder, self._output_name(name))
        stamp = stamp_of(os.stat(path))
        if os.path.exists(output) and os.path.samefile(output, path):
            raise OptionError(f"{path} is both an input and an output")
        _make_folder_of(output)
        result.tally, digest = Tally(), _content_hash(path)
        with open_output(output) as file:
            try:
                prediction.write(source, file, output, result.tally)
            finally:  # an error in a half-written file is no error yet
                if not os.path.exists(path) or stamp_of(os.stat(path)) != stamp:
                    raise _StillChangingError
            prediction.enforce_gates(result.tally, path)
            with suppress(FileNotFoundError):
                os.unlink(self._record_path(name))
        record = {"model": self._model_path, "model_id": self._model_id, "options": self._options}
        self._write_record(name, record | {"output": self._output_name(name), "stamp": stamp, "xxh3_128": digest})

    def _bytes_to_score(self, name: str, path: str) -> int | None:
        """None if the file is done. Whatever is wrong with it is reported when it is scored."""
        try:
            status = os.stat(path)
            return None if self._is_done(name, path, stamp_of(status)) else status.st_size
        except OSError:
            return 0

    def _result(self, name: str, source: InputFile, threads: int) -> FileResult | None:
        """None for a file that was taken away since the listing."""
        result = FileResult(source.path, "scored")
        try:
            self._score(name, source, self._prediction.on_threads(threads), result)
        except _StillChangingError:
            return FileResult(source.path, "still being written")
        except (OSError, StreamlrError) as error:
            if not os.path.exists(source.path):
                return None
            result.status = "failed"
            result.error = error if isinstance(error, StreamlrError) else StreamlrError(describe(error))
        return result

    def _results(self, files: dict[str, InputFile]) -> Iterator[FileResult | None]:
        """Several files are scored at once, each on as many of the threads as its share of the bytes."""
        sizes = {name: self._bytes_to_score(name, source.path) for name, source in files.items()}
        total, threads = sum(filter(None, sizes.values())), thread_count(self._prediction.run.threads)
        are_small = total < _SMALL_FILE_BYTES * sum(size is not None for size in sizes.values())
        at_once = 0 if threads == 1 or are_small or self._prediction.run.scheduler else threads

        def work(name: str) -> FileResult | None:
            if (size := sizes[name]) is None:
                return FileResult(files[name].path, "unchanged")
            return self._result(name, files[name], max(1, math.ceil(threads * size / (total or 1))))

        with progress("scoring", total) as advance:
            for name, result in zip(files, map_ahead(work, files, at_once, _FILES_AHEAD), strict=True):
                advance(sizes[name] or 0)
                yield result

    def run(self, inputs: Sequence[str]) -> Iterator[FileResult]:
        """One bad file does not stop the others."""
        self._prediction.piece_maker("")  # wrong options are one error, not one for each file
        files = _named_inputs(inputs, self._folder)
        (self._folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        with open(self._folder / STATE_FOLDER / "lock", "w") as turn:
            lock(turn.fileno(), self._folder)
            for leftover in self._folder.rglob(f".*{TEMPORARY_SUFFIX}"):
                if is_abandoned(leftover):
                    leftover.unlink(missing_ok=True)
            yield from filter(None, self._results(files))
