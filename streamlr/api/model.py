"""The Model that users hold."""

from __future__ import annotations  # or making the public signatures would load the lazy imports

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Unpack, overload

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr.commands import OutputOptions
from streamlr.errors import DataError, OptionError
from streamlr.heads.answers import Answers
from streamlr.model.predictor import Predictor
from streamlr.option_values import pairs
from streamlr.options import InputOptions
from streamlr.public import naming_keywords, public
from streamlr.system.kinds import PathName
from streamlr.system.outputs import open_output
lazy from streamlr import keywords
lazy from streamlr.api.inspecting import explain
lazy from streamlr.api.judging import evaluate
lazy from streamlr.display.evaluation import EvaluationResult
lazy from streamlr.display.results import Result
lazy from streamlr.model.relabelling import relabelled
lazy from streamlr.reading.objects import is_one_row, map_texts
lazy from streamlr.reading.records import as_text, label_types_of
lazy from streamlr.scoring.running import score
lazy from streamlr.vectors.index import Vectors

_SHORT_TEXT = 4096  # up to here, keeping the GIL costs less than giving it up
_FEW_LABELS = 32  # up to here, picking the likeliest one by one is quicker than sorting
_LARGEST_VALUE = float(np.finfo(np.float32).max)


class Model(Predictor):
    """A trained classifier. It never changes, so threads may share it, and it can be pickled."""

    @property
    def thresholds(self) -> dict[Any, float]:
        """The stored ones, by label."""
        stored = self.head.thresholds.named()
        return {
            label: stored[name] for name, label in zip(self.head.labels, self.labels, strict=True) if name in stored
        }

    @property
    def labels(self) -> list[Any]:
        """The labels, in the order of predict_proba's columns. A rating model has none."""
        return self.head.labels.values[:-1].tolist()

    @property
    def history(self) -> list[dict[str, float]]:
        """The losses after each epoch."""
        return self.data.training.history

    def __repr__(self) -> str:
        features = self.scorer.describe()["features"]
        return f"<streamlr.Model: {self.task}, {len(self.head.labels)} labels, {features:,} features>"

    def save(self, path: PathName) -> None:
        with open_output(path, "model") as file:
            self.data.write(file)

    @overload
    def predict(self, texts: str | Mapping[str, Any], threads: int | None = None, *, threshold: Any = None) -> Any: ...
    @overload
    def predict(
        self, texts: Any, threads: int | None = None, text_column: Any = (), threshold: Any = None
    ) -> list[Any]: ...
    def predict(self, texts: Any, threads: int | None = None, text_column: Any = (), threshold: Any = None) -> Any:
        """Each text's label; or a list of labels for a multi-label model, or a number for a rating.

        `texts` may also be a table, whose text column is chosen as in a file. One string is a text, never a path.
        It gives one answer, not a list, and so does one dict. Where every label is below its stored threshold, the
        answer is None. `threshold` takes the place of those: one number, or a dict of them by label.
        """
        head = self.head
        if threshold is not None:
            with naming_keywords():
                head = head.overridden(OutputOptions(threshold=threshold).threshold)
        if head.is_exclusive and head.link is not None and not head.may_refuse and (scores := self._scores_of(texts)):
            return head.labels.values[head.calibration.best_of_one(head.link, scores)]
        found = [one for answers in self._answer_all(texts, threads, text_column) for one in head.as_python(answers)]
        return found[0] if is_one_row(texts) else found

    def predict_proba(self, texts: Any, threads: int | None = None, text_column: Any = ()) -> np.ndarray:
        """One row of probabilities for each text, in the order of `labels`. One string gives one such row."""
        if not self.head.labels:
            raise OptionError(f"a {self.task} model predicts numbers, and has no probabilities")
        found = np.concatenate([some.probabilities() for some in self._answer_all(texts, threads, text_column)])
        return found[0] if is_one_row(texts) else found

    def top(self, texts: Any, k: int = 5, threads: int | None = None, text_column: Any = ()) -> list[Any]:
        """Each text's k likeliest (label, probability) pairs. One string gives one such list."""
        if not self.head.labels or k < 1:
            raise OptionError("top needs a model with labels, and a k of 1 or more")
        if self.head.link is not None and k <= _FEW_LABELS and (scores := self._scores_of(texts)):
            return self.head.calibration.top_of_one(self.head.link, scores, k, self.head.labels.values)
        count, found = self.head.rank_count(k), list[Any]()
        for answers in self._answer_all(texts, threads, text_column):
            labels, chances = answers.top(count)
            found += map(list, map(zip, self.head.labels.values[labels].tolist(), chances.tolist(), strict=False))
        return found[0] if is_one_row(texts) else found

    @public("predict")
    def score(self, source: Any, output: PathName | None = None, **options: Unpack[keywords.Predict]) -> Result:
        """Score files into a file or a folder, as `streamlr predict` does. Returns the keys of its summary."""
        if output is None and options.get("output_dir") is None:
            raise OptionError("give output or output_dir; for answers in memory, use predict")
        _, errors, summary = score(self, source, os.fspath(output) if output else None, dict(options), summarizes=True)
        if errors:
            raise errors[0]
        return Result(summary or {})

    @public("evaluate")
    def evaluate(self, source: Any, **options: Unpack[keywords.Evaluate]) -> EvaluationResult:
        """Measure the model on labelled rows."""
        return evaluate(self, source, dict(options))

    @public("explain")
    def explain(self, text: str | Mapping[str, Any] | None = None, **options: Unpack[keywords.Explain]) -> Result:
        """Each word's share in the text's score; with no text, each label's strongest features."""
        return explain(self, text, dict(options))

    def relabel(self, changes: Mapping[Any, Any]) -> Model:
        """A model with these labels renamed, or retired where the new name is None or empty. The others stay."""
        types = label_types_of(new for new in changes.values() if new != "")
        named = pairs([(as_text(old), as_text(new)) for old, new in changes.items()])
        return Model(relabelled(self.data, named, min(types) if len(types) == 1 else None))

    def expected_value(self, texts: Any, threads: int | None = None, text_column: Any = ()) -> Any:
        """Where the classes are numbers: their mean for each text, weighted by their probabilities."""
        return self.predict_proba(texts, threads, text_column) @ self.head.class_numbers()

    @cached_property
    def _needs_only_text(self) -> bool:
        return not (self.data.layout.other_columns.names or self.data.encoder)

    def _scores_of(self, text: Any) -> bytes | None:
        """Those of one short string, by the quick way if there is one."""
        if isinstance(text, str) and len(text) < _SHORT_TEXT and self._needs_only_text:
            return self.scorer.scores_of_one(text.encode("utf-8", "surrogatepass"))
        return None

    def _answer_all(self, texts: Any, threads: int | None, text_column: Any) -> Iterable[Answers]:
        if scores := self._scores_of(texts):
            yield self.head.answers(np.frombuffer(scores, np.float32)[None])
            return
        if (
            isinstance(texts, np.ndarray)
            and texts.ndim == 2
            and texts.dtype.kind == "f"
            and self.scorer.reads_dense_rows
        ):
            if len(bad := np.flatnonzero(~(np.abs(texts) < _LARGEST_VALUE).all(axis=1))):
                raise DataError(f"row {bad[0] + 1:,} of the array has a value that is not a finite number")
            yield self.answers(np.ascontiguousarray(texts, np.float32))
            return
        if isinstance(texts, str):
            texts = [texts]
            if not self.data.layout.other_columns.names:
                yield self.answers(Column.of(texts))
                return
        request = self.request(InputOptions(text_column=text_column), labels="ignored")
        with naming_keywords():
            yield from map_texts(self.answers, texts, request, threads)


def load(path: PathName, vectors: PathName | Vectors | None = None, encoder: PathName | None = None) -> Model:
    """Read a model, or a fastText classifier. `vectors` and `encoder` are needed only if the model's have moved."""
    return Model.from_file(path, vectors, encoder)
