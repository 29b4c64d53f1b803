"""The weights under training, and the rows that they are trained on."""

from collections.abc import Callable, Iterable

import numpy as np

from streamlr._kernels.model.lookup import lookup_memory
from streamlr._kernels.training.sgd import Descent
from streamlr._kernels.training.shuffling import derive_seed
from streamlr.errors import OptionError
from streamlr.options import Recipe
from streamlr.training.blocks import Block, visit


class Learner:
    """`cells` holds each feature's squared scale, then its weights times its scale."""

    def __init__(self, recipe: Recipe, squared_scales: np.ndarray, outputs: int, dimension: int) -> None:
        shape = len(squared_scales), outputs + 1
        self.recipe = recipe
        self.cells = lookup_memory(shape[0] * shape[1] + 8)[:-8].reshape(shape)
        self.cells[:, 0] = squared_scales
        self.dense, self.bias = np.zeros((outputs, dimension), np.float32), np.zeros(outputs, np.float32)
        self.arrays = {"cells": self.cells, "dense": self.dense, "bias": self.bias}
        self.arrays["cells_paid"] = np.zeros(shape if recipe.l1 else 0, np.float32)
        self.arrays["dense_paid"] = np.zeros(self.dense.shape if recipe.l1 else 0, np.float32)
        self.arrays["l1_owed"] = np.zeros(1)
        self.descent = Descent(
            *self.arrays.values(),
            loss=recipe.loss,
            independent=recipe.task == "multi-label",
            cost=recipe.cost,
            normalize=recipe.normalize,
            bias_rate=recipe.bias_rate * recipe.intercept,
            l2=recipe.l2,
            l1=recipe.l1,
        )

    def learn(self, blocks: Iterable[tuple[np.ndarray, np.ndarray]], rows: int, first: float, last: float) -> float:
        """Take one step for each row, the rate going from `first` to `last`. Returns the sum of the losses met."""
        done, total, change = 0, 0.0, (last - first) / max(1, rows)
        for words, starts in blocks:
            total = self.descent.run(words, starts, total, first, change, done)
            done += len(starts)
            if not np.isfinite(total):
                break
        self.descent.settle()
        self.expect_finite(total)
        return total

    def expect_finite(self, loss: float) -> None:
        extremes = [extreme for array in self.arrays.values() if array.size for extreme in (array.min(), array.max())]
        if not (np.isfinite(loss) and np.abs(extremes).max() < 1e15):
            raise OptionError("training diverged: the weights grew without bound; lower --learning-rate")


class TrainingSet:
    """Packed rows on this machine."""

    def __init__(self, blocks: list[Block], threads: int | None) -> None:
        self.blocks, self._threads = blocks, threads
        self.rows = sum(block.rows for block in blocks)

    def learn(self, learner: Learner, epoch: int, first: float, last: float, advance: Callable[[int], None]) -> float:
        """One epoch. Returns the sum of the losses met."""

        def reporting() -> Iterable[tuple[np.ndarray, np.ndarray]]:
            for words, starts in visit(self.blocks, seed, self._threads, range(self.rows)):
                yield words, starts
                advance(len(starts))

        seed = derive_seed(learner.recipe.seed, 2, epoch) if learner.recipe.shuffle else None
        return learner.learn(reporting(), self.rows, first, last)

    def loss(self, learner: Learner) -> float:
        """The sum of the rows' losses under the present weights."""
        total = 0.0
        for words, starts in visit(self.blocks, None, self._threads, range(self.rows)):
            total = learner.descent.run(words, starts, total)
        return total
