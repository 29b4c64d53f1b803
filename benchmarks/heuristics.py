"""Switch each heuristic of training off, and print what it gains."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import streamlr
from benchmarks import laws, measuring
from benchmarks.corpora import ACCURACY_SETS, Corpora
from benchmarks.laws import Figures
from streamlr._kernels.training.shuffling import hash_cells
from streamlr.heads import calibrating
from streamlr.heads.classes import Classes
from streamlr.heads.multi_label import MultiLabel
from streamlr.model.scorers.tree import PathRule
from streamlr.training import fitting, preparing, pruning, recipe
from streamlr.training.continuing.start import Continuation, Start
from streamlr.training.finishing import thresholds
from streamlr.training.packing import scales
from streamlr.training.rows.census import Census
from streamlr.training.sgd import learner
from streamlr.training.tree import growing, nodes


def _metrics(data: Path, name: str, **options: Any) -> dict[str, Any]:
    return streamlr.train(data / f"{name}.train.tsv", **options).evaluate(data / f"{name}.test.tsv")


def eleven_sets(data: Path, **options: Any) -> Figures:
    found = [_metrics(data, name, **options) for name in ACCURACY_SETS]
    figures = [(100 * one["accuracy"], one["log_loss"], 100 * one["calibration"]["error"]) for one in found]
    return dict(zip(("accuracy", "log loss", "calibration error"), np.mean(figures, axis=0), strict=True))


def with_vectors(data: Path, **options: Any) -> Figures:
    return eleven_sets(data, vectors=Corpora(data, Path("build/benchmarks")).vectors, **options)


def goemotions(data: Path) -> Figures:
    found = _metrics(data, "goemotions", multi_label=True)
    return {"micro F1": 100 * found["micro"]["f1"], "calibration error": 100 * found["calibration"]["error"]}


def trees(data: Path) -> Figures:
    found = {name: _metrics(data, name, multi_label=True) for name in ("cooking", "tibsid")}
    return {f"{name} P@{k}": 100 * one[f"precision_at_{k}"] for name, one in found.items() for k in (1, 5)}


def new_class_of_a_tree(data: Path) -> Figures:
    return laws.new_class(data, tree=True)


class Heuristic(NamedTuple):
    name: str
    measure: Callable[..., Figures]
    options: dict[str, Any] | None = None  # that switch it off
    switch: AbstractContextManager = nullcontext()  # or what does so


def _exact_copies(corpus: Any, _: Any, labels: int) -> Census:
    corpus.set_hashes(lambda batch: hash_cells(batch.features), with_features=True)
    return Census.of(corpus, labels)


def _without_seen(calibrated: Callable[..., Any], *given: Any) -> Any:
    return calibrated(*given[:-1], None)


def _whole_steps(_: Any, features: Any, *__: Any, **___: Any) -> tuple[np.ndarray, float]:
    return np.ones(len(features.keys), np.float32), 1.0


def _usual_thresholds(_: Any, __: Any, true_rows: np.ndarray) -> np.ndarray:
    return np.full(len(true_rows), 0.5)


HEURISTICS = [
    Heuristic("Lighter word pairs", eleven_sets, {"ngram_weight": 1}),
    Heuristic("A text's edges", eleven_sets, {"text_edges": False}),
    Heuristic("Character n-grams", eleven_sets, {"char_ngrams": 0}),
    Heuristic("Log counts for topics", eleven_sets, {"term_value": "presence"}),
    Heuristic("The supervised weight", eleven_sets, {"supervised_weight": False}),
    Heuristic("Dropout", eleven_sets, {"dropout": 0}),
    Heuristic("More epochs on small data", eleven_sets, {"epochs": 4}),
    Heuristic("The vectors' weight by size", with_vectors, {"vector_weight": 1}),
    Heuristic("Dropping weak word pairs", eleven_sets, switch=patch.object(scales, "_weakest_grams", lambda *_: [])),
    Heuristic("Dropping n-grams of one text", eleven_sets, switch=patch.object(scales, "_TEXT_BYTES_FOR_MANY", inf)),
    Heuristic("Longer steps for epochs", eleven_sets, switch=patch.object(recipe, "_ENOUGH_PASSES", 30)),
    Heuristic("Rounding small steps", eleven_sets, switch=patch.object(learner, "_LEAST_GRADIENT", 0)),
    Heuristic("Calibration", eleven_sets, {"calibrate": False}),
    Heuristic("Damping", eleven_sets, switch=patch.object(Classes, "shape_steps", {})),
    Heuristic(
        "Each class's own slope and offset",
        eleven_sets,
        switch=patch.object(calibrating, "_SOFTMAX_DEVIATIONS", np.full((2, 1), 1e-6)),
    ),
    Heuristic("The bend and the lead", goemotions, switch=patch.object(MultiLabel, "shape_steps", {})),
    Heuristic("Thresholds for F1", goemotions, switch=patch.object(thresholds, "_for_f1", _usual_thresholds)),
    Heuristic("Clustering the labels", trees, switch=patch.object(growing, "clustered", lambda *given: given[2])),
    Heuristic("A rate for each node", trees, switch=patch.object(nodes, "_RATE_FACTORS", (1, 1, 1, 1))),
    Heuristic("Lighter inner nodes", trees, switch=patch.object(growing, "_PATH_RULE", PathRule(3, 1))),
    Heuristic("A tree's own feature weights", trees, switch=patch.object(recipe, "_TREE_DEFAULTS", {"dropout": 0.0})),
    Heuristic("Groups of near copies", laws.copies, switch=patch.object(preparing, "group_copies", _exact_copies)),
    Heuristic(
        "Calibrating on recurring texts too",
        laws.campaign,
        switch=patch.object(fitting, "calibrated", partial(_without_seen, fitting.calibrated)),
    ),
    Heuristic("Slowed steps", laws.updates, switch=patch.object(Continuation, "rate_scales", _whole_steps)),
    Heuristic(
        "Keeping common weightless features",
        laws.updates_of_a_small_model,
        switch=patch.object(pruning, "_WEIGHTLESS_SHARE", 0),
    ),
    Heuristic("Stand-ins", laws.new_tag, switch=patch.object(Continuation, "needs_stand_ins", False)),
    Heuristic(
        "Leaving out features presumed dropped",
        new_class_of_a_tree,
        switch=patch.object(Continuation, "presumed_dropped", Start.presumed_dropped),
    ),
]


def main() -> None:
    parser = measuring.arguments(__doc__)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the heuristics' names")
    arguments = parser.parse_args()
    logging.getLogger("streamlr").setLevel(logging.ERROR)
    print(measuring.markdown([("Heuristic", "Measured on", "Without it, and with it")]))
    usual: dict[Callable[..., Figures], Figures] = {}
    for name, measure, options, switch in HEURISTICS:
        if not any(part in name for part in arguments.only):
            continue
        if measure not in usual:
            usual[measure] = measure(arguments.data)
        with switch:
            without = measure(arguments.data, **options or {})
        figures = "; ".join(f"{key} {without[key]:.4g}, {value:.4g}" for key, value in usual[measure].items())
        print(f"| {name} | {measure.__name__.replace('_', ' ')} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
