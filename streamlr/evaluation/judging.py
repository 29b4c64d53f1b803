"""Scoring labelled rows and comparing with their labels."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr.cluster.mapping import map_anywhere
from streamlr.errors import DataError, quoted
from streamlr.evaluation.metrics import Sums, class_sums, figures, multi_label_sums, rating_sums
from streamlr.evaluation.ranking import Ranking, ranking_keys
from streamlr.model.model import LABEL_THRESHOLD, Model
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


class Outcome:
    """A model's answers for a batch whose targets are the model's label numbers, or higher for other labels."""

    def __init__(self, model: Model, batch: Batch) -> None:
        self._model, self._batch = model, batch
        self.scores, labels = model.scores(batch.features), len(model.parts.labels)
        if model.task == "rating":
            self.right = np.rint(self.scores[:, 0]) == np.rint(batch.targets.view(np.float32))
            return
        self.probabilities, self.best = model.probabilities(self.scores)
        self._targets = np.minimum(batch.targets, labels)
        if model.task == "classes":
            self.right = self.best == self._targets
        else:
            self.right = ((self.probabilities >= LABEL_THRESHOLD) == self.truth).all(axis=1)
            self.right[batch.target_rows()[self._targets == labels]] = False

    @property
    def truth(self) -> np.ndarray:
        """Marks each row's labels."""
        width = len(self._model.parts.labels) + 1
        marks = np.zeros(len(self._batch) * width, bool)
        marks[self._batch.target_rows() * width + self._targets] = True
        return marks.reshape(-1, width)[:, :-1]

    def sums(self) -> Sums:
        if self._model.task == "rating":
            truth, origin = self._batch.targets.view(np.float32), float(self._model.parts.bias[0])
            return rating_sums(self.scores[:, 0], truth, self.right, origin)
        if self._model.task == "classes":
            return class_sums(self.probabilities, self.best, self._targets)
        return multi_label_sums(self.probabilities, self.best, self.truth, self.right)

    def mistakes(self, names: list[str]) -> list[Mistake]:
        """The worst of them. `names` has a name for every target."""
        batch, rating = self._batch, self._model.task == "rating"
        if not isinstance(batch.features, Column):
            return []
        if rating:
            severity = np.abs(self.scores[:, 0] - batch.targets.view(np.float32))
        else:
            severity = np.where(self.truth[np.arange(len(batch)), self.best], 0, self.probabilities.max(axis=1))
        found = []
        for row in np.argsort(-severity, kind="stable")[: min(MISTAKES_KEPT, np.count_nonzero(severity))].tolist():
            targets = batch.targets[batch.edges[row] : batch.edges[row + 1]]
            true = f"{targets.view(np.float32)[0]:g}" if rating else ", ".join(names[target] for target in targets)
            predicted = f"{self.scores[row, 0]:.2f}" if rating else names[self.best[row]]
            text = batch.features[row]
            shown = text[:_LONGEST_MISTAKE].decode(errors="ignore") + " \u2026" * (len(text) > _LONGEST_MISTAKE)
            found.append(Mistake(float(severity[row]), true, predicted, shown))
        return found


class Judge:
    """Reads labelled records for one model, on any thread."""

    def __init__(self, model: Model, options: InputOptions, most_labels: int = 0) -> None:
        self.model, self.request = model, model.request(options).with_width(most_labels)
        self._read_labels = LabelReader(model.task, self.request)
        self._number_of = label_numbers(model.parts.labels)

    def __call__(self, records: Records) -> tuple[Outcome, Batch]:
        """The batch's `names` become the labels that the model lacks, numbered on from its own."""
        batch = self._read_labels(records)
        if batch.names:
            numbers = []
            others: list[str] = []
            for name in batch.names:
                if (number := self._number_of(name)) is None:
                    number = len(self.model.parts.labels) + len(others)
                    others.append(name)
                numbers.append(number)
            batch.targets, batch.names = np.array(numbers, np.uint32)[batch.targets], others
        return Outcome(self.model, batch), batch


def no_shared_label(name: str, found: list[str], known: list[str]) -> DataError:
    listed, own = (", ".join(map(quoted, labels[:5])) for labels in (found, known))
    return DataError(
        f"{name} shares no label with the model: it has {listed} where the model has {own}; "
        "see --label-column and --label-map"
    )


def total_figures(model: Model, parts: Iterable[Sums]) -> dict[str, Any]:
    sums = Sums()
    for part in parts:
        sums.add(part)
        if len(sums.unseen) > MAX_LABELS:
            raise DataError(f"more than {MAX_LABELS:,} labels are new to the model; is --label-column right?")
    if not sums.arrays or sums.arrays["rows"][0] == 0:
        raise DataError("there are no rows to evaluate on")
    if sums.unseen and not sums.arrays["labels"][2].any():
        raise no_shared_label("the input", list(sums.unseen), model.labels)
    return figures(sums, model.task, model.labels)


def evaluate(
    model: Model,
    source: Any,
    options: InputOptions,
    run: RunOptions,
    precision: float | None = None,
    recall: float | None = None,
    wants_mistakes: bool = False,
) -> tuple[dict[str, Any], list[Mistake]]:
    """All the figures. Each class also has a "curve" of (threshold, precision, recall) for plotting."""
    judge, labels = Judge(model, options), model.labels
    ranking = Ranking(len(labels), run.temp_dir) if labels else None
    bad_rows = BadRows()
    mistakes: list[Mistake] = []

    def work(records: Records) -> tuple[Sums, np.ndarray | None, BadRows, list[Mistake]]:
        outcome, batch = judge(records)
        sums = outcome.sums()
        if batch.names:
            sums.unseen = Counter(
                dict(zip(batch.names, np.bincount(batch.targets)[len(labels) :].tolist(), strict=True))
            )
        keys = ranking_keys(outcome.probabilities, outcome.truth) if labels else None
        return sums, keys, batch.bad_rows, outcome.mistakes(labels + batch.names) if wants_mistakes else []

    def gather() -> Iterable[Sums]:
        nonlocal bad_rows, mistakes
        for sums, keys, bad, worst in map_anywhere(work, source, judge.request, run, "evaluating"):
            bad_rows = bad_rows.plus(bad)
            mistakes = sorted(dict.fromkeys(mistakes + worst), key=lambda mistake: -mistake.severity)[:MISTAKES_KEPT]
            if ranking and keys is not None:
                ranking.add(keys)
            yield sums

    result = total_figures(model, gather())
    result["rows_skipped"] = bad_rows.total
    bad_rows.report()
    if ranking:
        classes = [result["classes"][label] for label in labels]
        supports = np.array([entry["support"] for entry in classes])
        for entry, ranked in zip(classes, ranking.figures(supports, precision, recall, run.threads), strict=True):
            entry |= ranked
        for name in ("roc_auc", "average_precision"):
            values = [entry[name] for entry in (classes[1:] if len(model.parts.bias) == 1 < len(labels) else classes)]
            values = [value for value in values if value is not None]
            result[name] = sum(values) / len(values) if values else None
    return result, mistakes
