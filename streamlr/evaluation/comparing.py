"""Whether one model is really better than another on the same rows."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from itertools import combinations
from typing import Any

import numpy as np

from streamlr.errors import DataError, OptionError
from streamlr.evaluation.evaluate import Evaluator, no_shared_label
from streamlr.model.model import Model
from streamlr.options import InputOptions, RunOptions
from streamlr.reading.files import paths_of
from streamlr.reading.records import BadRows, Records
from streamlr.reading.sources import map_records
from streamlr.significance import holm, mcnemar, paired_bootstrap, permutation_test, wilson_interval
from streamlr.system.spill import spill_folder

SIGNIFICANCE = 0.05


def _read_alike(models: list[Model]) -> bool:
    """Models that were trained on different layouts each need a reading of their own."""
    return len({model.data.layout for model in models}) == 1


def _rereadable(paths: list[str], copies: ExitStack, run: RunOptions) -> list[str]:
    """The paths, with a temporary copy in place of each pipe."""
    found = []
    for path in paths:
        if path == "-" or not os.path.isfile(path):
            copy = copies.enter_context(tempfile.NamedTemporaryFile(prefix="pipe-", dir=spill_folder(run.temp_dir)))  # noqa: SIM115
            with open(0 if path == "-" else path, "rb", closefd=path != "-") as pipe:
                shutil.copyfileobj(pipe, copy)
            copy.flush()
            path = copy.name
        found.append(path)
    return found


def _agreement(models: list[Model], source: Any, options: InputOptions, run: RunOptions) -> tuple[np.ndarray, int]:
    """How many rows each pair of models both have right, and the number of rows."""
    evaluators = [Evaluator(model, options, max(other.head.width for other in models)) for model in models]
    sharing: set[Evaluator] = set()  # those whose model has a label of some row
    unseen: dict[str, None] = {}

    def answers(group: list[Evaluator]) -> Any:
        def work(records: Records) -> list[tuple[np.ndarray, BadRows]]:
            results = []
            for evaluator in group:
                outcome, head = evaluator(records), evaluator.model.head
                if (outcome.batch.labels < len(head.labels)).any():
                    sharing.add(evaluator)
                unseen.update(dict.fromkeys(outcome.unseen[:5]))
                results.append((head.right(outcome.answers, outcome.batch), outcome.bad_rows))
            return results

        return map_records(work, source, group[0].request, run, "comparing")

    groups = [evaluators] if _read_alike(models) else [[evaluator] for evaluator in evaluators]
    both, rows, bad_rows = np.zeros((len(models), len(models)), np.int64), 0, BadRows()
    for chunk in zip(*map(answers, groups), strict=True):
        rights, bad = zip(*(answer for group in chunk for answer in group), strict=True)
        if len(set(map(len, rights))) > 1:
            raise DataError("the models' label maps keep different rows; give one --label-map for all")
        marks = np.array(rights, np.int64)
        both, rows, bad_rows = both + marks @ marks.T, rows + marks.shape[1], bad_rows.plus(bad[0])
    bad_rows.report()
    if rows == 0:
        raise DataError("there are no rows to compare on")
    for evaluator in evaluators:
        if unseen and evaluator not in sharing:
            raise no_shared_label("the input", list(unseen), evaluator.model.labels)
    return both, rows


def _verdict(pair: dict[str, Any]) -> str:
    first, second, gap = pair["first"], pair["second"], 100 * pair["accuracy_difference"]
    if pair["only_first_right"] + pair["only_second_right"] == 0:
        return f"{first} and {second} are right on exactly the same rows."
    if pair["better"] is None:
        return f"These rows cannot tell {first} from {second}: a gap of {abs(gap):.2f} points could be chance."
    worse = second if gap > 0 else first
    return f"{pair['better']} is better than {worse}, by {abs(gap):.2f} points; chance does not explain that."


def compare(
    models: list[tuple[str, Model]], source: Any, options: InputOptions, run: RunOptions, seed: int = 0
) -> dict[str, Any]:
    if len({model.task for _, model in models}) > 1:
        raise OptionError("the models must all be of one kind: classes, multi-label or rating")
    with ExitStack() as copies:
        paths = paths_of(source) or []
        if not _read_alike([model for _, model in models]) and not all(map(os.path.isfile, paths)):
            source = _rereadable(paths, copies, run)
        both, rows = _agreement([model for _, model in models], source, options, run)
    names, right = [name for name, _ in models], both.diagonal().tolist()
    pairs: list[dict[str, Any]] = []
    for first, second in combinations(range(len(models)), 2):
        only_first, only_second = right[first] - int(both[first, second]), right[second] - int(both[first, second])
        interval, bootstrap_p = paired_bootstrap(only_first, only_second, rows, seed)
        pairs.append(
            {
                "first": names[first],
                "second": names[second],
                "only_first_right": only_first,
                "only_second_right": only_second,
                "accuracy_difference": (only_first - only_second) / rows,
                "difference_interval": interval,
                "mcnemar_p": mcnemar(only_first, only_second),
                "bootstrap_p": bootstrap_p,
                "permutation_p": permutation_test(only_first, only_second, seed),
            }
        )
    for test in ("mcnemar_p", "bootstrap_p", "permutation_p"):
        for pair, adjusted in zip(pairs, holm([pair[test] for pair in pairs]), strict=True):
            pair[f"{test}_adjusted"] = adjusted
    for pair in pairs:
        leader = pair["first" if pair["accuracy_difference"] > 0 else "second"]
        pair["better"] = leader if pair["mcnemar_p_adjusted"] < SIGNIFICANCE else None
        pair["verdict"] = _verdict(pair)
    accuracies = [
        {"model": name, "accuracy": hits / rows, "accuracy_interval": wilson_interval(hits, rows)}
        for name, hits in zip(names, right, strict=True)
    ]
    return {"rows": rows, "models": accuracies, "pairs": pairs}
