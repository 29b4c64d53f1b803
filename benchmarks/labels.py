"""Thousands of labels, from raw text, beside Omikuji and napkinXC; and how time grows with rows and labels."""

import json
import shutil
import subprocess
import sys
from itertools import batched, islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import measuring
from benchmarks.corpora import read_rows
from benchmarks.measuring import STREAMLR, measure

_PEER = [measuring.PEER_PYTHON, "-m", "benchmarks.label_peers"]
_NOISE_WORDS, _NOISE_VOCABULARY, _ZIPF = 12, 50_000, 1.3
_SEPARABLE = [(100_000, 1000), (100_000, 10_000), (1_000_000, 10_000)]  # rows and labels


def _size(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e6


def _precisions(answers: Path, test: Path) -> list[str]:
    """`answers` has a line of five labels, joined by commas, for each row."""
    found = [line.split("\t")[0].casefold().split(",") for line in answers.read_text().splitlines()]
    truth = [set(labels.casefold().split(",")) for labels, _ in read_rows(test)]
    rows = list(zip(found, truth, strict=True))
    return [f"{100 * np.mean([len(true.intersection(best[:k])) / k for best, true in rows]):.1f}" for k in (1, 5)]


def _cut_short(data: Path, work: Path) -> None:
    """tibsid's texts in pieces of twelve words, which stand for many short titles. Three of each text are for tests."""
    for part, most in (("train", None), ("test", 3)):
        with open(work / f"pieces.{part}.tsv", "w") as file:
            for labels, text in read_rows(data / f"tibsid.{part}.tsv"):
                pieces = islice(batched(text.split(), 12, strict=False), most)
                file.writelines(f"{labels}\t{' '.join(words)}\n" for words in pieces)


def _beside_peers(name: str, data: Path, work: Path) -> list[list[Any]]:
    programs = ["streamlr", "Omikuji", "napkinXC"]
    if name == "pieces":
        _cut_short(data, work)
        data, programs = work, programs[:2]
    train, test, output = data / f"{name}.train.tsv", data / f"{name}.test.tsv", work / "output"
    rows = []
    for program in programs:
        model = work / f"{name}.{program}"
        shutil.rmtree(model, ignore_errors=True)
        commands = [*_PEER, program, "train", model, train], [*_PEER, program, "predict", model, test]
        if program == "streamlr":
            commands = (
                [*STREAMLR, "train", train, "--multi-label", "-o", model, "-q"],
                [*STREAMLR, "predict", model, test, "--top-k", 5],
            )
        try:
            training, scoring = measure(commands[0]), measure(commands[1], output)
        except subprocess.CalledProcessError:
            rows.append([name, program, "failed", *[""] * 5])
            continue
        costs = f"{training.seconds:.1f}", f"{training.mebibytes:.0f}", f"{_size(model):.0f}", f"{scoring.seconds:.2f}"
        rows.append([name, program, *_precisions(output, test), *costs])
        print(rows[-1], file=sys.stderr)
    return rows


def write_separable(path: Path, rows: int, labels: int, seed: int) -> Path:
    """Each label has three words of its own, among noise."""
    chance = np.random.default_rng(seed)
    noise = chance.zipf(_ZIPF, (rows, _NOISE_WORDS)) % _NOISE_VOCABULARY
    places = chance.integers(_NOISE_WORDS, size=(rows, 3))
    with open(path, "w") as file:
        for label, numbers, own in zip(chance.integers(labels, size=rows).tolist(), noise, places, strict=True):
            words = [f"n{number}" for number in numbers.tolist()]
            for letter, place in zip("abc", own.tolist(), strict=True):
                words.insert(place, f"{letter}{label}")
            file.write(f"L{label}\t{' '.join(words)}\n")
    return path


def _separable(rows: int, labels: int, work: Path) -> list[Any]:
    train = write_separable(work / "separable.train.tsv", rows, labels, 0)
    test, model = write_separable(work / "separable.test.tsv", rows // 10, labels, 1), work / "separable.model"
    training = measure([*STREAMLR, "train", train, "-o", model, "-q"])
    evaluating = measure([*STREAMLR, "evaluate", model, test, "--json"], work / "output")
    accuracy = 100 * json.loads((work / "output").read_text())["accuracy"]
    costs = f"{training.seconds:.1f}", f"{training.mebibytes:.0f}", f"{evaluating.seconds:.1f}"
    return [f"{rows:,}", f"{labels:,}", f"{accuracy:.2f}", *costs]


def main() -> None:
    parser = measuring.arguments(__doc__)
    parser.add_argument("--only", choices=["cooking", "tibsid", "pieces", "separable"])
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    if names := [name for name in ("cooking", "tibsid", "pieces") if options.only in (None, name)]:
        rows = [row for name in names for row in _beside_peers(name, options.data, options.work)]
        heading = "Set", "Program", "P@1", "P@5", "Training, s", "MiB", "Model, MB", "Top five, s"
        print(measuring.setting(peers=["omikuji", "napkinxc"]), measuring.markdown([heading, *rows]), sep="\n\n")
    if options.only in (None, "separable"):
        heading = "Rows", "Labels", "Accuracy, %", "Training, s", "MiB", "Evaluating a tenth as many, s"
        print("\n" + measuring.markdown([heading, *(_separable(*size, options.work) for size in _SEPARABLE)]))


if __name__ == "__main__":
    main()
