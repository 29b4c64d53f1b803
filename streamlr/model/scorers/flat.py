"""The flat linear scorer: a weight for each n-gram and output, and perhaps a dense part."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.scoring import LinearKernel
from streamlr._kernels.text.tokens import hash_words
from streamlr._kernels.text.words import WordVectors
from streamlr.errors import DataError
from streamlr.heads.base import Side
from streamlr.model.features import Trace
from streamlr.model.scorers.base import Breakdown, Share
from streamlr.model.scorers.ngrams import NgramScorer, read_parts
from streamlr.model.weights import STORES
from streamlr.model.weights.store import FeatureWeights
from streamlr.options import RecipeOptions
from streamlr.system.sections import Sections
lazy from streamlr.vectors.index import Vectors


def strongest_features(
    runs: Iterable[FeatureWeights], sides: Sequence[Side], count: int
) -> list[list[tuple[int, float]]]:
    """For each side, the keys that add most to its score and what they add, strongest first."""
    outputs = np.array([side.output for side in sides])
    signs = np.array([[side.sign] for side in sides], np.float32)
    keys = np.zeros((len(sides), 0), np.uint32)
    strengths = np.zeros((len(sides), 0), np.float32)
    for run in runs:
        pulls = run.scaled.T[outputs] * signs
        weakest = strengths.min(axis=1, keepdims=True) if strengths.shape[1] == count else 0
        contenders = np.flatnonzero((pulls > weakest).any(axis=0))
        strengths = np.hstack([strengths, pulls[:, contenders]])
        keys = np.hstack([keys, np.broadcast_to(run.keys[contenders], (len(sides), len(contenders)))])
        if strengths.shape[1] > count:
            top = np.argpartition(-strengths, count, axis=1)[:, :count]
            keys = np.take_along_axis(keys, top, 1)
            strengths = np.take_along_axis(strengths, top, 1)
    order = np.lexsort((keys, -strengths))
    rows = zip(
        np.take_along_axis(keys, order, 1).tolist(), np.take_along_axis(strengths, order, 1).tolist(), strict=True
    )
    return [[(key, pull) for key, pull in zip(*row, strict=True) if pull > 0] for row in rows]


class FlatScorer(NgramScorer):
    kind = "flat"

    @property
    def reads_dense_rows(self) -> bool:
        return self.dense.dimension > 0 and not len(self.store) and not self.features.fields

    def _kernel(self, words: WordVectors | None, is_folded: bool) -> LinearKernel:
        store, dense, normalize = self.store, self.dense, self.features.options.normalize
        weights = None if is_folded else dense.word_weights
        new_featurizer = partial(self.features.featurizer, words)
        dense_parts = weights, dense.centre, dense.scale, dense.field_weights
        return LinearKernel(new_featurizer, store.table, store.coded, normalize, self.bias, *dense_parts)

    @cached_property
    def _text_kernel(self) -> LinearKernel:
        if not self.reads_text:
            raise DataError("the model was trained on dense features, so its input must go through `featurize` too")
        if self.dense.folded is not None:
            return self._kernel(self.dense.folded, is_folded=True)
        return self._kernel(self._index.by_token if self._index else None, is_folded=False)

    @cached_property
    def _dense_kernel(self) -> LinearKernel:
        return self._kernel(None, is_folded=False)

    def scores_and_blanks(
        self, features: Column | np.ndarray, word_counts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(features, Column):
            found = self._text_kernel.score_texts(features, word_counts)
            if self._index:
                self._index.expect_unchanged()
            return found
        if not self.reads_dense_rows or features.shape[1] != self.dense.dimension:
            wanted = f"{self.dense.dimension} numbers a row" if self.reads_dense_rows else "text"
            raise DataError(f"the input is dense features, {features.shape[1]} a row, but the model needs {wanted}")
        # Zeros are what `featurize` writes for a text with no known word, but in rows that are not centred, a value.
        return self._dense_kernel.score_dense(features), ~features.any(axis=1) & self.dense.centre.any()

    def scores_of_keys(self, keys: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """For rows that are given as feature keys and mean vectors."""
        return self._dense_kernel.score_dense(vectors, keys)

    def scores_of_one(self, text: bytes) -> bytes | None:
        scores = self._text_kernel.score_one(text)
        if self._index:
            self._index.expect_unchanged()
        return scores

    def breakdown(self, cell: bytes, output: int) -> Breakdown:
        fields, text = self.features.split(cell)
        trace = self.features.trace(text)
        shares = [*self._ngram_shares(trace, output), *self._vector_shares(trace.tokens, output)]
        shares += self._field_shares(fields, output)
        return Breakdown(trace.tokens, shares, float(self.bias[output]))

    def _ngram_shares(self, trace: Trace, output: int) -> Iterator[Share]:
        repeats = Counter(trace.keys.tolist())
        slots = self.store.table.find(np.fromiter(repeats, np.uint32))
        amounts: dict[int, float] = {}
        squared_length = 0.0
        for run in self.store.runs(slots[slots > 0]):
            counts = np.array([repeats[key] for key in run.keys.tolist()], float)
            values = self.features.term_values(counts)
            amounts |= zip(run.keys.tolist(), (values * run.scaled[:, output] / counts).tolist(), strict=True)
            squared_length += float(values**2 @ run.squared_scales)
        length = squared_length**0.5 if self.features.options.normalize and squared_length > 0 else 1
        for key, (first, count, edge, characters) in zip(trace.keys.tolist(), trace.spans.tolist(), strict=True):
            if key in amounts:
                kind = "spelling" if characters else "word" if count == 1 else "n-gram"
                if edge and not characters:
                    kind = "opening" if edge < 0 else "ending"
                yield Share(kind, first, count, amounts[key] / length)

    def _field_shares(self, fields: bytes, output: int) -> Iterator[Share]:
        if not self.features.fields:
            return
        columns = self.features.fields.columns
        terms = self.features.named_fields(fields)
        narrowest = [list(term.values())[-1] for term in terms]  # a number's nested ranges all go under that name
        for number, term in enumerate(terms):
            slots = self.store.table.find(np.fromiter(term, np.uint32))
            known = self.store.unpack(slots[slots > 0])
            for key, amount in zip(known.keys.tolist(), known.scaled[:, output].tolist(), strict=True):
                yield Share(
                    "column", 0, 0, amount, term[key] if number < len(columns.categories) else narrowest[number]
                )
        names = narrowest[len(columns.categories) :][: len(columns.numbers)]
        names += [name for name, length in columns.vector_lengths for _ in range(length + 1)]
        amounts = self.features.featurizer().field_vectors(Column.of([fields]))[0] * self.dense.field_weights[output]
        yield from (Share("column", 0, 0, amount, name) for name, amount in zip(names, amounts.tolist(), strict=True))

    def _vector_shares(self, tokens: list[bytes], output: int) -> Iterator[Share]:
        table = self._index.by_token if self._index else self.dense.folded
        if table is None:
            return
        hashes = hash_words(Column.of([*tokens]), self.token_table)[0].tolist()
        rows = {digest: row for digest in set(hashes) if (row := table.find(digest)) is not None}
        if self._index:
            scores = list(self.dense.word_scores(self._index.matrix[list(rows.values())]))
        else:
            scores = [self.dense.folded_scores(row) for row in rows.values()]
        amounts = {digest: float(word_scores[output]) for digest, word_scores in zip(rows, scores, strict=True)}
        known = [token for token, digest in enumerate(hashes) if digest in amounts]
        for token in known:
            yield Share("vector", token, 1, amounts[hashes[token]] / len(known))

    def strongest_keys(self, slots: np.ndarray, sides: Sequence[Side], count: int) -> list[list[tuple[int, float]]]:
        return strongest_features(self.store.runs(slots), sides, count)

    @classmethod
    def read(cls, sections: Sections, recipe: RecipeOptions, outputs: int, vectors: Vectors | None) -> Self:
        store = STORES[sections.facts["scorer"]["weights"]].read(sections, outputs)
        scorer = cls(*read_parts(sections, recipe, store), vectors)
        scorer.expect_sound()
        return scorer
