"""Scoring labelled rows and comparing with their labels."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr.cluster.mapping import map_anywhere
from streamlr.errors import DataError, OptionError, quoted
from streamlr.evaluation.ranking import Ranking, ranking_keys
from streamlr.heads.base import Answers, Head
from streamlr.heads.metrics import Sums, accuracy_metrics
from streamlr.model.model import Model
from streamlr.options import MAX_LABELS, InputOptions, RunOptions
from streamlr.reading.labels import Batch, LabelReader
from streamlr.reading.records import BadRows, Records
from streamlr.reading.spelling import label_numbers

MISTAKES_KEPT = 12
_LONGEST_MISTAKE = 6000  # bytes


class Mistake(NamedTuple):
    severity: float  # the wrong label's probability, or a rating's error
    true: str
    predicted: str
    text: str


class Outcome(NamedTuple):
    """The batch's label numbers are the model's, and then those of `unseen`, the labels that it lacks."""

    answers: Answers
    batch: Batch
    unseen: list[str]
    bad_rows: BadRows


class Evaluator:
    """Reads and answers labelled records for one model, on any thread."""

    def __init__(self, model: Model, options: InputOptions, most_labels: int = 0) -> None:
        self.model, self.request = model, model.request(options).with_width(most_labels)
        self._read_labels = LabelReader(model.head.targets, self.request)
        self._number_of = label_numbers(model.head.labels)

    def __call__(self, records: Records) -> Outcome:
        labelled = self._read_labels(records)
        numbers, unseen = [], list[str]()
        for name in labelled.names:
            if (number := self._number_of(name)) is None:
                number = len(self.model.head.labels) + len(unseen)
                unseen.append(name)
            numbers.append(number)
        batch = labelled.renumbered(np.array(numbers, np.uint32))
        return Outcome(self.model.answers(batch.features), batch, unseen, labelled.bad_rows)


def _worst_mistakes(head: Head, outcome: Outcome) -> list[Mistake]:
    answers, batch, names = outcome.answers, outcome.batch, (*head.labels, *outcome.unseen)
    if not isinstance(batch.features, Column):
        return []
    severity, found = head.severity(answers, batch), []
    for row in np.argsort(-severity, kind="stable")[: min(MISTAKES_KEPT, np.count_nonzero(severity))].tolist():
        if answers.best is None:
            true, predicted = f"{np.asarray(batch.values)[row]:g}", f"{answers.values[row, 0]:.2f}"
        else:
            true = ", ".join(names[label] for label in batch.labels[batch.edges[row] : batch.edges[row + 1]])
            predicted = names[answers.best[row]]
        text = batch.features[row]
        shown = text[:_LONGEST_MISTAKE].decode(errors="ignore") + (" \u2026" if len(text) > _LONGEST_MISTAKE else "")
        found.append(Mistake(float(severity[row]), true, predicted, shown))
    return found


def no_shared_label(name: str, found: list[str], known: Iterable[str]) -> DataError:
    listed, own = (", ".join(map(quoted, labels[:5])) for labels in (found, list(known)))
    return DataError(
        f"{name} shares no label with the model: it has {listed} where the model has {own}; "
        "see --label-column and --label-map"
    )


def total_metrics(head: Head, chunks: Iterable[Sums]) -> dict[str, Any]:
    sums = Sums()
    for chunk in chunks:
        sums.add(chunk)
        if len(sums.unseen) > MAX_LABELS:
            raise DataError(f"more than {MAX_LABELS:,} labels are new to the model; is --label-column right?")
    if not sums.arrays or sums.arrays["rows"][0] == 0:
        raise DataError("there are no rows to evaluate on")
    if sums.unseen and not sums.arrays["labels"][2].any():
        raise no_shared_label("the input", list(sums.unseen), head.labels)
    return {"task": head.task} | accuracy_metrics(sums) | head.metrics(sums)


def evaluate(
    model: Model,
    source: Any,
    options: InputOptions,
    run: RunOptions,
    precision: float | None = None,
    recall: float | None = None,
    wants_mistakes: bool = False,
) -> tuple[dict[str, Any], list[Mistake]]:
    """All the metrics. Each class also has a "curve" of (threshold, precision, recall) for plotting."""
    evaluator, head, labels = Evaluator(model, options), model.head, model.labels
    has_ranking = bool(labels) and head.ranks_every_label
    ranking = Ranking(len(labels), run.temp_dir) if has_ranking else None
    if not has_ranking and labels and (precision is not None or recall is not None):
        raise OptionError("--precision and --recall need every label's probabilities, which a label tree does not give")
    bad_rows = BadRows()
    mistakes: list[Mistake] = []

    def work(records: Records) -> tuple[Sums, np.ndarray | None, BadRows, list[Mistake]]:
        outcome = evaluator(records)
        answers, batch = outcome.answers, outcome.batch
        sums = head.sums(answers, batch)
        if outcome.unseen:
            rows = np.bincount(batch.labels)[len(labels) :].tolist()
            sums.unseen = Counter(dict(zip(outcome.unseen, rows, strict=True)))
        keys = ranking_keys(answers.values, head.truth(batch)) if has_ranking else None
        return sums, keys, outcome.bad_rows, _worst_mistakes(head, outcome) if wants_mistakes else []

    def gather() -> Iterable[Sums]:
        nonlocal bad_rows, mistakes
        for sums, keys, bad, worst in map_anywhere(work, source, evaluator.request, run, "evaluating"):
            bad_rows = bad_rows.plus(bad)
            mistakes = sorted(dict.fromkeys(mistakes + worst), key=lambda mistake: -mistake.severity)[:MISTAKES_KEPT]
            if ranking and keys is not None:
                ranking.add(keys)
            yield sums

    result = total_metrics(head, gather())
    result["rows_skipped"] = bad_rows.total
    bad_rows.report()
    if labels:
        result |= {"positive": head.positive, "roc_auc": None, "average_precision": None, "limits": head.limits}
    if ranking:
        classes = result["classes"]
        supports = np.array([classes[label]["support"] for label in labels])
        for label, ranked in zip(labels, ranking.metrics(supports, precision, recall, run.threads), strict=True):
            classes[label] |= ranked
        positive = head.positive
        for name in ("roc_auc", "average_precision"):
            values = [
                classes[label][name]
                for label in (labels if positive is None else [positive])
                if classes[label][name] is not None
            ]
            result[name] = sum(values) / len(values) if values else None
    return result, mistakes
