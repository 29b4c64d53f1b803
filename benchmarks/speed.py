"""Time streamlr beside its peers, and print the table."""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.corpora import Corpora, generate, vw_labels
from benchmarks.measuring import LANGUAGE_OPTIONS, STREAMLR, Measurement, measure

VW, FASTTEXT, OURS = "Vowpal Wabbit", "fastText", "streamlr"
INSIDE = [sys.executable, "-m", "benchmarks.inside"]


@dataclass
class Job:
    """streamlr's command comes first. `accuracy` checks what a program wrote."""

    name: str
    commands: Callable[[], dict[str, list[Any]]]
    accuracy: Callable[[str, Path], float] | None = None


class Bench:
    def __init__(self, corpora: Corpora, fasttext: str) -> None:
        self.corpora, self.work, self._fasttext = corpora, corpora.work, fasttext

    def _model(self, program: str, corpus: str) -> Path:
        return self.work / (corpus + {OURS: ".model", VW: ".vw-model", FASTTEXT: ".bin"}[program])

    def training(self, program: str, corpus: str) -> list[Any]:
        model, path = self._model(program, corpus), self.corpora.path
        if program == OURS:
            return [*STREAMLR, "train", path(corpus), "--epochs", 4, "-o", model]
        classes = len(set(self.corpora.labels(corpus)))
        if program == VW:
            return measuring.vw_training(path(corpus, "vw"), model, classes, 4)
        options = ["-dim", 10 if classes < 20 else 32, "-wordNgrams", 2, "-epoch", 4, "-thread", 2, "-verbose", 0]
        if corpus == "languages":
            options = [*LANGUAGE_OPTIONS.split(), "-thread", 2, "-verbose", 0]
        return [self._fasttext, "supervised", "-input", path(corpus, "ft"), "-output", model.with_suffix(""), *options]

    def made(self, path: Path, command: Callable[[], list[Any]]) -> Path:
        if not path.exists():
            measure(command())
        return path

    def model(self, program: str, corpus: str) -> Path:
        return self.made(self._model(program, corpus), lambda: self.training(program, corpus))

    def scoring(self, program: str, corpus: str, format: str = "tsv") -> list[Any]:
        model, path = self.model(program, corpus), self.corpora.path
        if program == OURS:
            return [*STREAMLR, "predict", model, path(corpus, format)]
        if program == VW:
            return measuring.vw_scoring(model, path(corpus, "vw"))
        return [self._fasttext, "predict-prob", model, path(corpus, "ft")]

    def accuracy_on(self, corpus: str) -> Callable[[str, Path], float]:
        def accuracy(program: str, output: Path) -> float:
            truth = self.corpora.labels(corpus)
            if program == VW:
                answers = measuring.vw_answers(output, vw_labels(truth))
            else:
                answers = [line.split()[0].removeprefix("__label__") for line in output.read_text().splitlines()]
            return statistics.fmean(answer == label for answer, label in zip(answers, truth, strict=True))

        return accuracy

    def _index(self) -> Path:
        return self.made(
            self.work / "glove.idx", lambda: [*STREAMLR, "index", self.corpora.vectors, "-o", self.work / "glove.idx"]
        )

    def _featurizing(self, kind: str) -> list[Any]:
        return [
            *STREAMLR,
            "featurize",
            self.corpora.path("reviews"),
            "--vectors",
            self._index(),
            "-o",
            self.work / f"means.{kind}",
        ]

    def _folded_scoring(self) -> list[Any]:
        path = self.work / "folded.model"
        self.made(path, lambda: [*self.training(OURS, "reviews")[:-1], path, "--vectors", self._index()])
        return [*STREAMLR, "predict", path, self.corpora.path("reviews")]

    def _one_line(self) -> list[Any]:
        (line := self.work / "line.txt").write_text("The soup was cold, but the staff were kind.\n")
        return [*STREAMLR, "predict", self.model(OURS, "reviews"), line]

    def jobs(self) -> Iterator[Job]:
        path, everyone, scoring = self.corpora.path, (OURS, VW, FASTTEXT), self.scoring
        for corpus in ("reviews", "short", "topics"):
            yield Job(f"train, {corpus}", lambda c=corpus: {p: self.training(p, c) for p in everyone})
            yield Job(
                f"predict, {corpus}", lambda c=corpus: {p: scoring(p, c) for p in everyone}, self.accuracy_on(corpus)
            )
        variants: dict[str, Callable[[], list[Any]]] = {
            "as CSV": lambda: scoring(OURS, "reviews", "csv"),
            "as JSON Lines": lambda: scoring(OURS, "reviews", "jsonl"),
            "with folded vectors": self._folded_scoring,
            "on the portable path": lambda: ["env", "STREAMLR_PORTABLE=1", *scoring(OURS, "reviews")],
        }
        for name, command in variants.items():
            yield Job(
                f"predict, reviews {name}",
                lambda c=command: {OURS: c(), VW: scoring(VW, "reviews")},
                self.accuracy_on("reviews"),
            )
        yield Job(
            "train, reviews on the portable path",
            lambda: {
                OURS: ["env", "STREAMLR_PORTABLE=1", *self.training(OURS, "reviews")],
                VW: self.training(VW, "reviews"),
            },
        )
        for corpus in ("languages", "german", "cyrillic", "han"):
            yield Job(
                f"predict, {corpus}",
                lambda c=corpus: {p: scoring(p, c) for p in (OURS, FASTTEXT)},
                self.accuracy_on(corpus),
            )
        for kind, peer in (("npy", "CountVectorizer @ V"), ("tsv", "CountVectorizer @ V, savetxt")):
            arguments = self.corpora.vectors, self.work / f"peer.{kind}"
            yield Job(
                f"featurize to .{kind}",
                lambda k=kind, p=peer, a=arguments: {
                    OURS: self._featurizing(k),
                    p: [*INSIDE, "mean_vectors", path("reviews"), *a],
                },
            )
        yield Job(
            "one dense epoch",
            lambda: {
                p: [*INSIDE, "dense_epoch", p, self.made(self.work / "means.npy", lambda: self._featurizing("npy"))]
                for p in (OURS, "SGDClassifier")
            },
        )
        yield Job(
            "index",
            lambda: {
                OURS: [*STREAMLR, "index", self.corpora.large_vectors, "-o", self.work / "large.idx"],
                "pyarrow read_csv": [*INSIDE, "read_vectors", self.corpora.large_vectors],
            },
        )
        for name, job, corpus in (
            ("100,000 reviews", "predict_list", "reviews"),
            ("one short text", "predict_one", "short"),
        ):
            yield Job(
                f"Model.predict, {name}",
                lambda j=job, c=corpus: {
                    p: [*INSIDE, j, p, self.model(p, "reviews"), path(c)] for p in (OURS, FASTTEXT)
                },
            )
        yield Job(
            "predict, one line",
            lambda: {OURS: self._one_line(), "import numpy, click": [sys.executable, "-c", "import numpy, click"]},
        )
        for corpus in ("reviews", "short", "topics"):
            yield Job(
                f"evaluate, {corpus}",
                lambda c=corpus: {OURS: [*STREAMLR, "evaluate", *scoring(OURS, c)[-2:]], "predict": scoring(OURS, c)},
            )
        rows = self.corpora.data / "imdb.train.tsv"
        yield Job(
            "10-fold cv, imdb",
            lambda: {
                OURS: [*STREAMLR, "cv", rows, "--folds", 10],
                "train": [*STREAMLR, "train", rows, "-o", self.work / "imdb.model"],
            },
        )


def run(job: Job, runs: int, output: Path) -> list[dict[str, Any]]:
    """The programs take turns. Short jobs get more runs; a peer far behind another gets one."""
    commands = job.commands()
    taken: dict[str, list[Measurement]] = {program: [] for program in commands}
    accuracies, started = {}, time.monotonic()
    for turn in range(2 * runs - 1):
        fastest = min((times[0].seconds for program, times in taken.items() if program != OURS and times), default=0)
        if turn >= runs and time.monotonic() - started > 10 * turn:
            break
        for program, command in commands.items():
            if turn and program != OURS and taken[program][0].seconds > 1.5 * fastest:
                continue
            measuring.warm(command)
            measured = measure(command, output)
            taken[program].append(
                measured._replace(seconds=float(output.read_text())) if command[:3] == INSIDE else measured
            )
            if job.accuracy and not turn:
                accuracies[program] = job.accuracy(program, output)
    return [
        {
            "program": program,
            "seconds": statistics.median(one.seconds for one in times),
            "runs": [one.seconds for one in times],
            "mebibytes": max(one.mebibytes for one in times),
            "accuracy": accuracies.get(program),
        }
        for program, times in taken.items()
    ]


def speedup(results: list[dict[str, Any]]) -> float:
    return min(peer["seconds"] for peer in results[1:]) / results[0]["seconds"]


def _cell(result: dict[str, Any]) -> str:
    took = f"{result['seconds']:.3g} s" if result["seconds"] > 0.001 else f"{1e6 * result['seconds']:.1f} µs"
    return f"{took}, {result['mebibytes']:,.0f} MiB" + (f", {result['accuracy']:.1%}" if result["accuracy"] else "")


def table(results: dict[str, list[dict[str, Any]]]) -> str:
    rows = [
        (
            name,
            _cell(found[0]),
            "; ".join(f"{peer['program']} {_cell(peer)}" for peer in found[1:]),
            f"{speedup(found):.2f}",
        )
        for name, found in results.items()
    ]
    return measuring.markdown([("Job", "streamlr", "Beside", "Times as fast"), *rows])


def chart(results: dict[str, list[dict[str, Any]]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    names = [name for name in results if re.fullmatch(r"(train|predict), (reviews|short|topics)", name)]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    for axes, name in zip(figure.subplots(3, 2).flat, names, strict=False):
        programs, seconds = ([result[key] for result in results[name]] for key in ("program", "seconds"))
        axes.bar_label(axes.barh(programs, seconds, color=["#1769aa", "0.72", "0.72"]), fmt="%.1f s", padding=3)
        axes.set(title=name, xticks=[], xlim=(0, 1.2 * max(seconds)), frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = measuring.arguments(__doc__)
    parser.add_argument("--generate", action="store_true", help="first fill the data folder with made-up sets")
    parser.add_argument("--only", default="", help="a regular expression for the jobs to run")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    if not options.fasttext:
        parser.error("fastText's program is not on the PATH; see --fasttext")
    if options.generate and not any(options.data.glob("*.tsv")):
        generate(options.data)
    bench, results = Bench(Corpora(options.data, options.work), options.fasttext), {}
    for job in bench.jobs():
        if re.search(options.only, job.name):
            results[job.name] = run(job, options.runs, options.work / "output")
            print(table(results).rpartition("\n")[2], file=sys.stderr)
    (options.work / "speed.json").write_text(json.dumps(results, indent=1))
    chart(results, options.work / "speed.svg")
    print(measuring.setting("fasttext", "scikit-learn", "pyarrow", peers=["vowpalwabbit"]), table(results), sep="\n\n")


if __name__ == "__main__":
    main()
