"""The label tree's scorer: a linear score for each node, and a beam that follows the likeliest down to the labels."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from streamlr._kernels.base.columns import Column
from streamlr._kernels.tree.search import TreeKernel
from streamlr.errors import DataError
from streamlr.heads.base import Side
from streamlr.model.label_tree import LabelTree
from streamlr.model.scorers.base import Breakdown
from streamlr.model.scorers.flat import FlatScorer
from streamlr.model.scorers.ngrams import NgramScorer, read_parts
from streamlr.model.weights.dense import DenseStore
from streamlr.model.weights.tree import LEVELS, TreeStore
from streamlr.options import SHORTLIST, RecipeOptions
from streamlr.system.sections import Sections
lazy from streamlr.vectors.index import Vectors

BEAM = 10
_RETIRED_BIAS = -100


class PathRule(NamedTuple):
    """How the margins along a path make its label's score."""

    sharpness: float  # a node's probability is the sigmoid of its margin times this
    inner_weight: float  # the power of an inner node's probability, where a leaf's has 1

    def log_probability(self, margin: float) -> float:
        return -float(np.logaddexp(0, -self.sharpness * margin))


_PLAIN_PRODUCT = PathRule(4.0, 1.0)  # of a file that names no rule


class TreeScorer(NgramScorer):
    """Its scores are each row's shortlist: labels with the logarithm of the product along their paths."""

    kind = "tree"
    store: TreeStore

    def __init__(self, tree: LabelTree, rule: PathRule, *parts: Any) -> None:
        super().__init__(*parts)
        self.tree, self.rule, self._leaves = tree, rule, tree.leaves()

    @cached_property
    def kernel(self) -> TreeKernel:
        featurizer = partial(self.features.featurizer, self._index.by_token if self._index else None)
        dense = self.dense
        weights = self.store.table, self.store.entries, LEVELS
        return TreeKernel(
            featurizer,
            *weights,
            *self.tree,
            self.tree.depth,
            self.bias,
            dense.weights,
            dense.centre,
            dense.scale,
            *self.rule,
        )

    def scores_and_blanks(
        self, features: Column | np.ndarray, word_counts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(features, Column):
            raise DataError("the input is dense features, but the model needs text")
        found = self.kernel.search(features, min(SHORTLIST, len(self._leaves)), BEAM, word_counts)
        if self._index:
            self._index.expect_unchanged()
        return found

    def with_labels(self, kept: np.ndarray) -> TreeScorer:
        """Only these labels, numbered anew. A node with none of them below it gets a bias that no row overcomes."""
        numbers = np.full(len(self._leaves) + 1, -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        tree = self.tree._replace(labels=numbers[self.tree.labels])
        is_alive = np.isin(np.arange(tree.size), tree.ancestors(len(kept)))
        bias = np.where(is_alive, self.bias, np.float32(_RETIRED_BIAS))
        return TreeScorer(tree, self.rule, self.features, self.store, bias, self.dense, self.spellings, self._vectors)

    def flat(self, nodes: np.ndarray, keys: np.ndarray) -> FlatScorer:
        """It gives the margins of these nodes, for rows that have no other features."""
        slots = self.store.table.find(np.unique(keys))
        store = DenseStore.of(self.store.of_nodes(slots[slots > 0], nodes))
        dense = self.dense._replace(weights=self.dense.weights[nodes])
        return FlatScorer(self.features, store, self.bias[nodes], dense, None, self._index)

    def breakdown(self, cell: bytes, output: int) -> Breakdown:
        """Each node's shares are scaled by how far they together move the logarithm of its probability."""
        path, rule = np.array(self.tree.path(output)), self.rule
        flat = self.flat(path, self.features.featurizer().sparse(Column.of([cell]))[1])
        all_shares = []
        total_bias = 0.0
        for step in range(len(path)):
            tokens, shares, bias = flat.breakdown(cell, step)
            moved = sum(share.amount for share in shares)
            weight = rule.inner_weight
            if step == len(path) - 1:  # as in the kernel
                weight = 1 + (self.tree.depth - len(path)) * rule.inner_weight
            factor = weight * (rule.log_probability(bias + moved) - rule.log_probability(bias)) / (moved or 1)
            all_shares += [share._replace(amount=share.amount * factor) for share in shares]
            total_bias += weight * rule.log_probability(bias)
        return Breakdown(tokens, all_shares, total_bias)

    def strongest_keys(self, slots: np.ndarray, sides: Sequence[Side], count: int) -> list[list[tuple[int, float]]]:
        """At each label's own node, where it is told from its neighbours."""
        return self.store.strongest(slots, self._leaves[[side.output for side in sides]], count)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"nodes": self.tree.size, "depth": self.tree.depth}

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        facts, arrays = super().stored()
        facts["path_rule"] = self.rule._asdict()
        return facts, arrays | {"tree_edges": self.tree.edges, "tree_labels": (self.tree.labels + 1).astype(np.uint32)}

    @classmethod
    def read(cls, sections: Sections, recipe: RecipeOptions, outputs: int, vectors: Vectors | None) -> Self:
        labels = sections.array("tree_labels", np.uint32, (None,)).astype(np.int32) - 1
        tree = LabelTree(sections.array("tree_edges", np.uint32, (len(labels) + 1,)), labels)
        tree.expect_sound(outputs)
        rule = PathRule(**sections.facts["scorer"].get("path_rule", _PLAIN_PRODUCT._asdict()))
        if not all(0 < value < 100 for value in rule):
            raise ValueError("its rule for paths is malformed")
        parts = read_parts(sections, recipe, TreeStore.read(sections, tree.size), own_facts={"path_rule"})
        scorer = cls(tree, rule, *parts, vectors)
        scorer.expect_sound()
        if scorer.dense.folded is not None or not scorer.reads_text:
            raise ValueError("its dense part does not fit a tree")
        return scorer
