"""Scoring with fastText models, beside fastText's program and fasttext-new, and the cost of converting them."""

import random
import statistics
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.corpora import Corpora, read_rows
from benchmarks.measuring import LANGUAGE_OPTIONS, STREAMLR, Measurement, measure

_TEXT_BYTES = 210_000_000
_FILTER = "-dim 100 -wordNgrams 2 -epoch 1 -lr 0.5"
# It uses every core on a list. It is spared the writing of its answers.
_FASTTEXT_NEW = """
import sys, fasttext_new
model = fasttext_new.load_model(sys.argv[1])
with open(sys.argv[2], newline="\\n") as file:
    while lines := file.readlines(1 << 24):
        model.predict([line[:-1] for line in lines])
"""


def _enough(lines: Iterator[str]) -> Iterator[str]:
    size = 0
    while size < _TEXT_BYTES:
        size += len((line := next(lines)).encode())
        yield line


class Files(Corpora):
    def _reviews(self) -> Iterator[str]:
        with open(self.path("reviews", "ft"), newline="\n") as file:
            yield from file

    def _languages(self, *parts: str) -> Iterator[tuple[str, str]]:
        rows, shuffler = (
            [row for part in parts for row in read_rows(self.data / f"langid.{part}.tsv")],
            random.Random(1),
        )
        while True:
            shuffler.shuffle(rows)
            yield from rows

    def _model(self, program: str, name: str, lines: Iterator[str], options: str) -> Path:
        rows, model = self._file(f"{name}.train.ft", lambda: lines), self.work / f"{name}.bin"
        if not model.exists():
            stem = self.work / "unfinished"
            training = [program, "supervised", "-input", rows, "-output", stem, "-thread", "2", "-verbose", "0"]
            subprocess.run([*training, *options.split()], check=True)
            stem.with_suffix(".vec").unlink()
            stem.with_suffix(".bin").rename(model)
        return model

    def jobs(self, program: str) -> dict[str, tuple[Path, Path]]:
        """Each model with its text."""
        reviews = self._file("reviews.txt", lambda: _enough(line.partition(" ")[2] for line in self._reviews()))
        mixed = self._file("languages.txt", lambda: _enough(f"{row[1]}\n" for row in self._languages("train", "test")))
        labelled = (f"__label__{label} {text}\n" for label, text in read_rows(self.data / "langid.train.tsv"))
        shuffled = iter(random.Random(1).sample(lines := list(labelled), len(lines)))
        return {
            "two labels, word pairs": (
                self._model(program, "filter", islice(self._reviews(), 50_000), _FILTER),
                reviews,
            ),
            "lid.176.ftz": (self.data / "fasttext/lid.176.ftz", mixed),
            "75 labels, character n-grams": (self._model(program, "detector", shuffled, LANGUAGE_OPTIONS), mixed),
        }


def _medians(commands: list[list[Any]], runs: int) -> list[Measurement]:
    """The commands take turns, so that a slow spell of the machine hits them all."""

    def warm_run(command: list[Any]) -> Measurement:
        files = [word for word in command if isinstance(word, Path) and word.is_file()]
        subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)
        return measure(command)

    rounds = [[warm_run(command) for command in commands] for _ in range(runs)]
    return [Measurement(*map(statistics.median, zip(*turns, strict=True))) for turns in zip(*rounds, strict=True)]


def _cell(measured: Measurement) -> str:
    return f"{measured.seconds:.2f} s, {measured.mebibytes:,.0f} MiB"


def _megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"


def main() -> None:
    parser = measuring.arguments(__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each command; fastText's program scores only once")
    options = parser.parse_args()
    program, converted, empty = options.fasttext, options.work / "converted.model", options.work / "empty.txt"
    jobs = Files(options.data, options.work).jobs(program)
    empty.touch()
    converting = [("Model", "Its file", "Converted", "streamlr convert", "fastText's load", "Times as long")]
    scoring = [("Model", "Text", "streamlr", "fastText", "fasttext-new", "Times as fast as the faster")]
    for name, (model, text) in jobs.items():
        commands = [[*STREAMLR, "convert", model, "-o", converted], [program, "predict", model, empty]]
        ours, load = _medians(commands, options.runs)
        ratio = f"{ours.seconds / load.seconds:.1f}"
        converting.append((name, _megabytes(model), _megabytes(converted), _cell(ours), _cell(load), ratio))

        commands = [[*STREAMLR, "predict", converted, text], [sys.executable, "-c", _FASTTEXT_NEW, model, text]]
        ours, port = _medians(commands, options.runs)
        (original,) = _medians([[program, "predict-prob", model, text]], 1)
        ratio = f"{min(original.seconds, port.seconds) / ours.seconds:.1f}"
        scoring.append((name, _megabytes(text), _cell(ours), _cell(original), _cell(port), ratio))
    print(measuring.setting("fasttext-new"), measuring.markdown(scoring), measuring.markdown(converting), sep="\n\n")


if __name__ == "__main__":
    main()
