"""Default models beside their exact twins, and models with a very large index: size, accuracy and memory."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.corpora import Corpora
from benchmarks.measuring import STREAMLR, measure

_SETS = {"20ng": [], "langid": [], "cooking": ["--multi-label"], "banking77": []}
_START_RUNS = 15


def _trained(corpora: Corpora, name: str, *options: Any) -> dict[str, float]:
    model, output, test = corpora.work / "size.model", corpora.work / "output", corpora.data / f"{name}.test.tsv"
    measure([*STREAMLR, "train", corpora.data / f"{name}.train.tsv", "-o", model, "-q", *options])
    measure([*STREAMLR, "evaluate", model, test, "--json"], output)
    metrics = json.loads(output.read_text())
    return {
        "MB": model.stat().st_size / 1e6,
        "top label right, %": 100 * metrics["precision_at_1"],
        "log loss": metrics["log_loss"],
        "predict, MiB": measure([*STREAMLR, "predict", model, test]).mebibytes,
        "one line": _start_ratio(model, corpora.work),
    }


def _start_ratio(model: Path, work: Path) -> float:
    """Scoring one line, as a multiple of importing NumPy and click."""
    (line := work / "line.txt").write_text("The soup was cold, but the staff were kind.\n")
    commands = [*STREAMLR, "predict", model, line], [sys.executable, "-c", "import numpy, click"]
    runs = [[measure(command).seconds for command in commands] for _ in range(_START_RUNS)]
    ours, floor = map(statistics.median, zip(*runs, strict=True))
    return ours / floor


def main() -> None:
    parser = measuring.arguments(__doc__)
    parser.add_argument("--only", choices=["twins", "index"])
    options = parser.parse_args()
    corpora, results = Corpora(options.data, options.work), {}
    if options.only != "index":
        for name, flags in _SETS.items():
            results[name] = _trained(corpora, name, *flags)
            results[f"{name}, exact"] = _trained(corpora, name, *flags, "--exact-weights")
            print(name, results[name], results[f"{name}, exact"], file=sys.stderr)
    if options.only != "twins":
        index = options.work / "padded.idx"
        built = measure([*STREAMLR, "index", corpora.padded_vectors, "-o", index])
        print(f"2.2 million words were indexed in {built.seconds:.0f} s and {built.mebibytes:.0f} MiB\n")
        for name in ("imdb", "20ng"):
            results[f"{name}, 2.2 million vectors"] = _trained(corpora, name, "--vectors", index)
    rows = [(name, *(f"{value:.4g}" for value in result.values())) for name, result in results.items()]
    print(measuring.setting(), measuring.markdown([("", *next(iter(results.values()))), *rows]), sep="\n\n")


if __name__ == "__main__":
    main()
