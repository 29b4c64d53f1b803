"""Putting labels in an order in which neighbours are alike, by halving them again and again with 2-means."""

from itertools import pairwise

import numpy as np

from streamlr._kernels.text.keys import are_word_ngrams
from streamlr._kernels.training.shuffling import derive_seed, uniform
from streamlr._kernels.tree.clustering import LabelSketches
from streamlr.model.label_tree import group_edges, halvings_for
from streamlr.option_values import size_in_bytes
from streamlr.system.parallel import ordered_map
from streamlr.training.packing.blocks import visit
from streamlr.training.problem import Problem
from streamlr.training.recipe import Recipe
from streamlr.training.seeds import Use, seed_for

_SHARE_OF_MEMORY, _TERM_BYTES = 0.3, 8
_NARROWEST, _WIDEST = 16, 512  # sketch
_ROUNDS = 6
_SELF_DISCOUNT = 0.7


def _sketches(problem: Problem, recipe: Recipe, threads: int | None) -> LabelSketches:
    """A feature that is in one row makes no two labels alike, and pairs of words add little to their words."""
    labels = len(problem.packer.head.labels)
    affordable = int(_SHARE_OF_MEMORY * size_in_bytes(recipe.memory) / _TERM_BYTES / labels)
    sketches = LabelSketches(labels, min(_WIDEST, max(_NARROWEST, affordable)))
    counts = (problem.frequencies > 1) & ~are_word_ngrams(problem.packer.keys)
    strengths = np.where(counts, problem.scales, 0).astype(np.float32)
    for packed, starts in visit(problem.blocks, None, threads):
        sketches.add(packed, starts, strengths)
    sketches.finish()
    return sketches


def _halved(sketches: LabelSketches, labels: np.ndarray, edges: np.ndarray, seed: int) -> np.ndarray:
    """The labels, with each group sorted so that its halves differ most. `edges` has the halves' edges."""
    sizes = np.diff(edges)
    halves = np.repeat(np.arange(len(sizes)), sizes)
    groups, sides = halves // 2, (halves % 2).astype(np.uint8)
    labels = labels[np.lexsort((uniform(labels.view(np.uint64), seed), groups))]
    for _ in range(_ROUNDS):
        dots = sketches.dots(labels, edges[::2].copy(), sides).astype(float)
        own = np.where(sides, dots[:, 1], dots[:, 0])
        lengths = np.sqrt(np.bincount(halves, own)).reshape(-1, 2) + 1e-9
        # Much of a label's likeness to its own half is to itself, which would keep it where it is.
        dots[np.arange(len(labels)), sides] -= _SELF_DISCOUNT * np.minimum(own, 1)
        cosines = dots / lengths[groups]  # their difference is under 2, so one sort serves all groups
        labels = labels[np.argsort(8 * groups + cosines[:, 1] - cosines[:, 0], kind="stable")]
    return labels


def clustered(problem: Problem, recipe: Recipe, labels: np.ndarray, threads: int | None) -> np.ndarray:
    """These labels, in the order for LabelTree.balanced."""
    if not (halvings := halvings_for(len(labels))):
        return labels
    sketches = _sketches(problem, recipe, threads)
    seed = seed_for(recipe.seed, Use.CLUSTERING)
    for level in range(halvings):
        edges = group_edges(len(labels), level + 1)
        # The parts do not depend on the threads, so neither does any rounding.
        cuts = 2 * group_edges(1 << level, min(level, 3))
        parts = [
            (labels[edges[a] : edges[b]], edges[a : b + 1] - edges[a], derive_seed(seed, level))
            for a, b in pairwise(cuts)
        ]
        labels = np.concatenate(list(ordered_map(lambda part: _halved(sketches, *part), parts, threads)))
    return labels
