"""Scoring a folder again and again, doing only what is new.

For each scored file, `.streamlr/records/NAME.json` in the output folder says which bytes were scored
and by which model. A record is removed before its output is replaced and written after, so a kill at
any moment leaves at worst a file that the next run scores again.
"""

import json
import os
from collections.abc import Iterator, Sequence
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
from streamlr.system.rereading import stamp_of

STATE_FOLDER = ".streamlr"


@dataclass
class FileResult:
    path: str
    status: str  # scored, unchanged, still being written, or failed
    tally: Tally | None = None
    error: StreamlrError | None = None


class _StillChangingError(Exception):
    pass


def _content_hash(path: str) -> str:
    digest, buffer = xxh3_128(), memoryview(bytearray(1 << 18))
    with open(path, "rb", buffering=0) as file:
        while size := file.readinto(buffer):
            digest.update(buffer[:size])
    return digest.hexdigest()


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
        self._model_id = prediction.model.fingerprint
        options = prediction.reading.changed() | prediction.output.changed()
        self._options = json.loads(json.dumps(options))

    def _output_name(self, name: str) -> str:
        output = self._prediction.output
        if output.output_format or not output.writes_records:
            return f"{name}.scores.{output.output_format or 'tsv'}"
        if InputFile(name).named_format == "excel":
            return f"{name}.csv"
        return f"{name}.txt" if extension(name) in ARCHIVES else name

    def _write_record(self, path: Path, record: dict[str, Any]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_output(path) as file:
            file.write(json.dumps(record, indent=1).encode() + b"\n")

    def _is_done(self, path: str, stamp: list[int], record_path: Path) -> bool:
        try:
            record = json.loads(record_path.read_bytes())
            is_current = (record["model_id"], record["options"]) == (self._model_id, self._options)
            if (self._rescore and not is_current) or not (self._folder / record["output"]).exists():
                return False
            if record["stamp"] == stamp:
                return True
            if record["stamp"][0] != stamp[0] or record["xxh3_128"] != _content_hash(path):
                return False
        except (FileNotFoundError, LookupError, TypeError, ValueError):
            return False
        self._write_record(record_path, record | {"stamp": stamp})  # it was only touched or copied
        return True

    def _score(self, name: str, source: InputFile, result: FileResult) -> None:
        path = source.path
        record_path, output = (
            self._folder / STATE_FOLDER / "records" / f"{name}.json",
            self._folder / self._output_name(name),
        )
        stamp = stamp_of(os.stat(path))
        if self._is_done(path, stamp, record_path):
            result.status = "unchanged"
            return
        if output.exists() and output.samefile(path):
            raise OptionError(f"{path} is both an input and an output")
        output.parent.mkdir(parents=True, exist_ok=True)
        result.tally, digest = Tally(), _content_hash(path)
        with open_output(output) as file:
            try:
                self._prediction.write(source, file, str(output), result.tally)
            finally:  # an error in a half-written file is no error yet
                if not os.path.exists(path) or stamp_of(os.stat(path)) != stamp:
                    raise _StillChangingError
            self._prediction.enforce_gates(result.tally, path)
            record_path.unlink(missing_ok=True)
        record = {"model": self._model_path, "model_id": self._model_id, "options": self._options}
        self._write_record(
            record_path, record | {"output": self._output_name(name), "stamp": stamp, "xxh3_128": digest}
        )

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
            for name, source in files.items():
                path = source.path
                result = FileResult(path, "scored")
                try:
                    self._score(name, source, result)
                except _StillChangingError:
                    result = FileResult(path, "still being written")
                except (OSError, StreamlrError) as error:
                    if not os.path.exists(path):  # taken away since the listing
                        continue
                    result.status = "failed"
                    result.error = error if isinstance(error, StreamlrError) else StreamlrError(describe(error))
                yield result
