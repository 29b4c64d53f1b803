"""Time default training on small files beside fastText, and `cv` and `audit` beside that, and print the table."""

import random
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.corpora import peer_words, read_rows
from benchmarks.measuring import STREAMLR, measure

SETS = ["mr", "sst2", "trec", "banking77", "ag_news_small", "ohsumed", "tweet_emotion"]
_FASTTEXT_OPTIONS = "-epoch 25 -lr 0.5 -wordNgrams 2 -dim 32 -bucket 500000 -thread 2 -verbose 0"
_FOLDS = 5


def _commands(rows: Path, work: Path, fasttext: str) -> dict[str, list[Any]]:
    lines = [f"__label__{label} {peer_words(text)}\n" for label, text in read_rows(rows)]
    random.Random(1).shuffle(lines)
    (prepared := work / "small.ft").write_text("".join(lines))
    return {
        "train": [*STREAMLR, "train", rows, "-o", work / "small.model", "--quiet"],
        "fastText": [fasttext, "supervised", "-input", prepared, "-output", work / "small", *_FASTTEXT_OPTIONS.split()],
        "cv": [*STREAMLR, "cv", rows, "--folds", _FOLDS, "--quiet"],
        "audit": [*STREAMLR, "audit", rows, "--quiet"],
    }


def main() -> None:
    parser = measuring.arguments(__doc__)
    parser.add_argument("--sets", nargs="*", default=SETS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-folds", action="store_true", help="leave out cv and audit")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    rows, ratios = [], []
    for name in options.sets:
        path = options.data / f"{name}.train.tsv"
        commands = _commands(path, options.work, options.fasttext)
        if options.no_folds:
            del commands["cv"], commands["audit"]
        rounds = []
        for _ in range(options.runs):
            measuring.warm(commands["train"])
            rounds.append({job: measure(command) for job, command in commands.items()})
        seconds = {job: statistics.median(one[job].seconds for one in rounds) for job in commands}
        peaks = {job: max(one[job].mebibytes for one in rounds) for job in commands}
        ratios.append([seconds["fastText"] / seconds["train"]])
        ratios[-1] += [seconds[job] / seconds["train"] for job in list(commands)[2:]]
        cells = (f"{seconds[job]:.2f} s, {peaks[job]:.0f} MiB" for job in ("train", "fastText"))
        rows.append((name, f"{path.stat().st_size / 1e6:.1f}", *cells, *(f"{ratio:.2f}" for ratio in ratios[-1])))
        print(*rows[-1], sep=" | ", file=sys.stderr)
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    titles = "Set", "MB", "streamlr", "fastText", "Times as fast", "`cv`, in trainings", "`audit`, in trainings"
    rows.append(("Geometric mean", "", "", "", *means))
    print(measuring.setting(), measuring.markdown([titles[: len(rows[0])], *rows]), sep="\n\n")


if __name__ == "__main__":
    main()
