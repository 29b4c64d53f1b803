"""What stays the same over the fits of one run."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from streamlr._kernels.base.buffers import trim_heaps
from streamlr._kernels.text.normalize import NEWEST_TABLE, TokenTable, token_table
from streamlr.heads.base import Head
from streamlr.model.data import Training
from streamlr.model.scorers.ngrams import NgramScorer
from streamlr.training.blocks import PackedRows, in_order, shuffled
from streamlr.training.corpus import Corpus
from streamlr.training.learner import TrainingSet
from streamlr.training.packing import Counts, Packer
from streamlr.training.seeds import Use, seed_for
from streamlr.training.subsets import Subset
from streamlr.vectors.index import Vectors

_FEW_BLOCKS = 8


class HeldOut(NamedTuple):
    """Rows that are not trained on."""

    corpus: Corpus
    subset: Subset


class Start(NamedTuple):
    """The model that a run continues from."""

    scorer: NgramScorer
    head: Head  # without its class weights
    training: Training


def pack_locally(
    corpus: Corpus,
    subset: Subset,
    packer: Packer,
    counts: Counts | None,
    expected_bytes: float | None,
    extra: Iterable[PackedRows] = (),
) -> TrainingSet:
    """Shuffled if the size is given, and otherwise in input order."""
    rows = chain(packer.rows(corpus, subset, counts), extra)
    if expected_bytes is None:
        return TrainingSet(in_order(rows, corpus.new_spill()), corpus.run.threads)
    blocks = shuffled(
        rows,
        math.ceil(subset.expected_rows),
        expected_bytes,
        seed_for(packer.recipe.seed, Use.DEALING),
        corpus.new_spill,
        corpus.run.threads,
    )
    if len(blocks) > _FEW_BLOCKS:
        trim_heaps()
    return TrainingSet(blocks, corpus.run.threads)


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    head: Head  # with the calibration that the new one starts from
    vectors: Vectors | None = None
    start: Start | None = None
    pack: Callable[..., TrainingSet] = field(default=pack_locally)
    interrupt: Callable[[], None] = field(default=lambda: None)  # may raise, to give up

    @property
    def token_table(self) -> TokenTable:
        """One tokenizer serves the n-grams and the vectors, so a model or an index that is there already decides."""
        if self.start:
            return self.start.scorer.token_table
        return self.vectors.token_table if self.vectors else token_table(NEWEST_TABLE)
