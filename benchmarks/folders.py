"""Scoring folders of compressed shards, many small files, and records that are written back."""

import json
import shutil
import statistics
from itertools import islice
from pathlib import Path
from typing import Any

from xopen import xopen

from benchmarks import measuring
from benchmarks.corpora import Corpora
from benchmarks.measuring import STREAMLR, measure

_SHARDS, _SMALL_FILES, _SMALL_ROWS, _RUNS = 16, 20_000, 5, 3


def _as_json(line: bytes) -> bytes:
    return json.dumps({"text": line.decode().rstrip("\n").partition("\t")[2]}).encode() + b"\n"


def _shards(rows: Path, folder: Path, extension: str) -> Path:
    if not folder.exists():
        (partial := folder.with_suffix(".part")).mkdir(exist_ok=True)
        lines = rows.read_bytes().splitlines()
        for number in range(_SHARDS):
            with xopen(partial / f"{number:02}.jsonl{extension}", "wb", compresslevel=1 if extension else None) as file:
                file.write(b"".join(map(_as_json, lines[number::_SHARDS])))
        partial.rename(folder)
    return folder


def _small_files(rows: Path, folder: Path) -> Path:
    if not folder.exists():
        (partial := folder.with_suffix(".part")).mkdir(exist_ok=True)
        with open(rows, "rb") as lines:
            for number in range(_SMALL_FILES):
                (partial / f"{number:05}.jsonl").write_bytes(b"".join(map(_as_json, islice(lines, _SMALL_ROWS))))
        partial.rename(folder)
    return folder


def _beside(name: str, ours: list[Any], other: list[Any], scored: Path, runs: int = _RUNS) -> list[str]:
    def once(command: list[Any]) -> measuring.Measurement:
        shutil.rmtree(scored, ignore_errors=True)
        return measure(command)

    first, second = zip(*((once(ours), once(other)) for _ in range(runs)), strict=True)
    seconds, other_seconds = (statistics.median(run.seconds for run in runs) for runs in (first, second))
    peak = max(run.mebibytes for run in first)
    return [name, f"{seconds:.2f}", f"{peak:.0f}", f"{other_seconds:.2f}", f"{other_seconds / seconds:.2f}"]


def main() -> None:
    options = measuring.arguments(__doc__).parse_args()
    work, rows = options.work, Corpora(options.data, options.work).path("reviews")
    measure([*STREAMLR, "train", rows, "--epochs", 1, "-o", model := work / "folders.model"])
    predict, scored, results = [*STREAMLR, "predict", model], work / "scored", []
    for kind in ("gz", "zst", "xz"):
        folder = _shards(rows, work / f"shards-{kind}", f".{kind}")
        for place, flags in (("one output", []), ("`--output-dir`", ["--output-dir", scored])):
            command = [*predict, folder, *flags]
            results.append(
                _beside(f"{kind} shards to {place}, beside one thread", command, [*command, "--threads", 1], scored)
            )
    command = [*predict, _small_files(rows, work / "small"), "--output-dir", scored]
    results.append(
        _beside(f"{_SMALL_FILES:,} small files, beside one process", command, [*command, "--threads", 1], scored, 1)
    )
    command = [*predict, _shards(rows, work / "shards", "")]
    results.append(_beside("`--keep-all`, beside plain scores", [*command, "--keep-all"], command, scored))
    heading = "Job", "Seconds", "Peak MiB", "Beside, seconds", "Times as fast"
    print(measuring.setting(), measuring.markdown([heading, *results]), sep="\n\n")


if __name__ == "__main__":
    main()
