"""Time one call from Python on one short text, and print the table."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import fasttext_new

import streamlr
from benchmarks import measuring
from benchmarks.corpora import read_rows

_ROUNDS, _TEXTS = 5, 2000
_SETS = {"sst2": False, "banking77": False, "20ng": False, "goemotions": True, "cooking": True}  # whether multi-label


def _microseconds(calls: list[Callable[[str], Any]], texts: list[str]) -> list[float]:
    """The median for each call. They take turns."""

    def one_round(call: Callable[[str], Any]) -> float:
        started = time.perf_counter()
        for text in texts:
            call(text)
        return 1e6 * (time.perf_counter() - started) / len(texts)

    rounds = [list(map(one_round, calls)) for _ in range(_ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def main() -> None:
    data = measuring.arguments(__doc__).parse_args().data
    texts = [text for _, text in read_rows(data / "banking77.test.tsv")[:_TEXTS]]
    rows: list[Any] = [("Model", "`predict`, µs", "`top`, µs", "fasttext-new's `predict`, µs")]
    for name, multi_label in _SETS.items():
        model = streamlr.train(data / f"{name}.train.tsv", multi_label=multi_label)
        rows.append((name, *(f"{one:.1f}" for one in _microseconds([model.predict, model.top], texts)), ""))
    model, port = streamlr.load(path := data / "fasttext/lid.176.ftz"), fasttext_new.load_model(str(path))
    rows.append((path.name, *(f"{one:.1f}" for one in _microseconds([model.predict, model.top, port.predict], texts))))
    print(measuring.setting("fasttext-new"), measuring.markdown(rows), sep="\n\n")


if __name__ == "__main__":
    main()
