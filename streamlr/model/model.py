"""The Model that users hold."""

import io
from collections.abc import Iterable
from functools import cached_property
from typing import Any, overload

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.scoring import Scorer, probabilities
from streamlr.errors import DataError, OptionError
from streamlr.model.parts import Parts, read_parts, write_parts
from streamlr.model.scorers import text_scorer, unfolded_scorer
from streamlr.options import InputOptions
from streamlr.reading.objects import map_texts
from streamlr.reading.records import Request
from streamlr.system.kinds import PathName
from streamlr.system.outputs import open_output
from streamlr.system.sections import Sections
from streamlr.vectors.index import Vectors, open_vectors

LABEL_THRESHOLD = 0.5  # of a multi-label model
_SHORT_TEXT = 4096  # up to here, keeping the GIL costs less than giving it up


class Model:
    """A trained classifier. It never changes, so threads may share it, and it can be pickled."""

    def __init__(self, parts: Parts, vectors: Vectors | None = None, fingerprint: str | None = None) -> None:
        self.parts, self._vectors = parts, vectors
        self.task = parts.recipe.task
        self.fingerprint = fingerprint  # of the file it came from

    @property
    def labels(self) -> list[str]:
        """The labels, in the order of predict_proba's columns. A rating model has none."""
        return list(self.parts.labels)

    @property
    def history(self) -> list[dict[str, float]]:
        """The losses after each epoch."""
        return self.parts.training["history"]

    def __repr__(self) -> str:
        return f"<streamlr.Model: {self.task}, {len(self.parts.labels)} labels, {len(self.parts.keys):,} features>"

    def __reduce__(self) -> tuple[Any, ...]:
        write_parts(self.parts, file := io.BytesIO())
        return _from_bytes, (file.getvalue(), self.unfolded_vectors)

    def save(self, path: PathName) -> None:
        with open_output(path, "model") as file:
            write_parts(self.parts, file)

    @overload
    def predict(self, texts: str, threads: int | None = None) -> Any: ...
    @overload
    def predict(self, texts: Any, threads: int | None = None, text_column: Any = ()) -> list[Any]: ...
    def predict(self, texts: Any, threads: int | None = None, text_column: Any = ()) -> Any:
        """Each text's label: a string, a list of them for a multi-label model, or a number for a rating model.

        `texts` may also be a table, whose text column is chosen as in a file. One string gives one answer, not a list.
        """
        if isinstance(texts, str):
            if self.task == "classes" and len(texts) < _SHORT_TEXT and not self.unfolded_vectors:
                return self.parts.labels[self._text_scorer.best_label(texts.encode("utf-8", "surrogatepass"))]
            return self.predict([texts])[0]
        labels = np.array(self.parts.labels, object)
        answers: list[Any] = []
        for scores in self._score_all(texts, threads, text_column):
            if self.task == "rating":
                answers += scores[:, 0].tolist()
            elif self.task == "classes":
                answers += labels[self.probabilities(scores)[1]].tolist()
            else:
                answers += [labels[row].tolist() for row in self.probabilities(scores)[0] >= LABEL_THRESHOLD]
        return answers

    def predict_proba(self, texts: Any, threads: int | None = None, text_column: Any = ()) -> np.ndarray:
        """One row of probabilities for each text, in the order of `labels`. One string gives one such row."""
        if self.task == "rating":
            raise OptionError("a rating model predicts numbers, and has no probabilities")
        if isinstance(texts, str):
            return self.probabilities(self.scores(Column.of([texts])))[0][0]
        return np.concatenate(
            [self.probabilities(scores)[0] for scores in self._score_all(texts, threads, text_column)]
        )

    def _score_all(self, texts: Any, threads: int | None, text_column: Any) -> Iterable[np.ndarray]:
        if isinstance(texts, np.ndarray) and texts.ndim == 2 and texts.dtype.kind == "f":
            return [self.scores(np.ascontiguousarray(texts, np.float32))]
        request = self.request(InputOptions(text_column=text_column), labels="ignored")
        return map_texts(self.warmed().scores, texts, request, threads)

    def scores(self, features: Column | np.ndarray, word_counts: np.ndarray | None = None) -> np.ndarray:
        """The raw scores of a chunk of texts or dense rows."""
        if isinstance(features, Column):
            scores = self._text_scorer.score_texts(features, word_counts)
            if self.unfolded_vectors:
                self.unfolded_vectors.expect_unchanged()
            return scores
        dimension = len(self.parts.dense.centre)
        if len(self.parts.keys) or features.shape[1] != dimension:
            wanted = "text" if len(self.parts.keys) or not dimension else f"{dimension} numbers a row"
            raise DataError(f"the input is dense features, {features.shape[1]} a row, but the model needs {wanted}")
        return self._dense_scorer.score_dense(features)

    def probabilities(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The calibrated probabilities, and each row's best label number."""
        return probabilities(scores, self.parts.temperature, self.task == "multi-label")

    def warmed(self) -> "Model":
        """Build the scorer now, before several threads each want it."""
        if self.reads_text:
            self.scores(Column.of([]))
        return self

    def request(self, options: InputOptions, **wishes: Any) -> Request:
        """How to read input for this model."""
        request = Request(options, trained=self.parts.layout, known_labels=tuple(self.parts.labels), **wishes)
        return request.with_width(len(self.parts.labels))

    @property
    def reads_text(self) -> bool:
        return bool(self.parts.dense.index_fingerprint or not len(self.parts.dense.centre))

    @cached_property
    def unfolded_vectors(self) -> Vectors | None:
        """The index, where the model refers to one."""
        dense = self.parts.dense
        if dense.index_fingerprint is None or dense.folded_hashes is not None:
            return None
        try:
            vectors = self._vectors or Vectors(dense.index_path or "")
        except FileNotFoundError:
            raise DataError(f"the model needs its index, {dense.index_path}; if it moved, pass --vectors") from None
        if vectors.fingerprint != dense.index_fingerprint:
            raise DataError(f"{vectors.path} is not the index that the model was trained with; see --vectors")
        return vectors

    @cached_property
    def _text_scorer(self) -> Scorer:
        if not self.reads_text:
            raise DataError("the model was trained on dense features, so its input must go through `featurize` too")
        return text_scorer(self.parts, self.unfolded_vectors)

    @cached_property
    def _dense_scorer(self) -> Scorer:
        return unfolded_scorer(self.parts)


def _from_sections(sections: Sections, vectors: Vectors | None) -> Model:
    model = Model(read_parts(sections), vectors, sections.fingerprint)
    with sections.expecting_sense():
        return model.warmed()


def _from_bytes(data: bytes, vectors: Vectors | None) -> Model:
    return _from_sections(Sections(data, "model", "the pickled model"), vectors)


def load(path: PathName, vectors: PathName | Vectors | None = None) -> Model:
    """Read a model. `vectors` is needed only if it refers to an index that has moved."""
    return _from_sections(Sections.read(path, "model"), open_vectors(vectors))
