"""The weights under training."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamlr._kernels.training.sgd import Descent
from streamlr.errors import OptionError
from streamlr.model.weights.store import new_weight_table
from streamlr.reading.labels import Targets
from streamlr.system.parallel import give_up_if_unwanted
from streamlr.training.recipe import Recipe, is_plain_descent

_LARGEST_WEIGHT = 1e15
_DIVERGED = "training diverged: the weights grew without bound; lower --learning-rate"
_SAFE_RATE = 0.25  # for rows of length 1
_LEAST_GRADIENT, _MANY_OUTPUTS = 0.03, 12

type Rates = tuple[float, float]  # of the first step, and after the last


class Slowing(NamedTuple):
    """The share of a step that is taken."""

    features: np.ndarray
    dense: float  # by the dense weights and the bias
    is_new: np.ndarray  # 1 for the outputs that take whole steps all the same


class Learner:
    """Takes SGD's steps. Its `table` is laid out as that of FeatureWeights."""

    def __init__(
        self, recipe: Recipe, targets: Targets, outputs: int, squared_scales: np.ndarray, dimension: int
    ) -> None:
        self.recipe = recipe
        self.targets = Targets.SEVERAL_LABELS if recipe.one_vs_rest and outputs > 1 else targets
        self.table = new_weight_table(squared_scales, outputs)
        self.dense = np.zeros((outputs, dimension), np.float32)
        self.bias = np.zeros(outputs, np.float32)
        self.arrays = {"table": self.table, "dense": self.dense, "bias": self.bias}
        self.arrays["table_paid"] = np.zeros(self.table.shape if recipe.l1 else 0, np.float32)
        self.arrays["dense_paid"] = np.zeros(self.dense.shape if recipe.l1 else 0, np.float32)
        self.arrays["l1_owed"] = np.zeros(1)
        self._slowing: Slowing | None = None
        rounds_steps = outputs >= _MANY_OUTPUTS and recipe.loss == "logistic" and not is_plain_descent(recipe)
        self.descent = Descent(
            *self.arrays.values(),
            loss=recipe.loss,
            targets=self.targets.value,
            cost=recipe.cost,
            normalize=recipe.normalize,
            bias_rate=recipe.bias_rate if recipe.intercept else 0,
            l2=recipe.l2,
            l1=recipe.l1,
            safe_rate=_SAFE_RATE if recipe.normalize and recipe.standardize else 0,
            dropout=recipe.dropout,
            least_gradient=_LEAST_GRADIENT if rounds_steps else 0,
        )

    @property
    def weights(self) -> tuple[np.ndarray, ...]:
        return self.table, self.dense, self.bias

    @property
    def l1(self) -> float:
        return self.recipe.l1 * (self._slowing.dense if self._slowing else 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _learner_with, (self.recipe, self.targets, self.weights, self._slowing)

    def copy(self, recipe: Recipe) -> Learner:
        return _learner_with(recipe, self.targets, self.weights, self._slowing)

    def set_weights(self, weights: tuple[np.ndarray, ...]) -> None:
        for own, given in zip(self.weights, weights, strict=True):
            np.copyto(own, given)

    def slow_down(self, slowing: Slowing) -> None:
        self._slowing = slowing
        self.descent.slow_down(*slowing)

    def learn(self, blocks: Iterable[tuple[np.ndarray, np.ndarray]], rows: int, rates: Rates, seed: int = 0) -> float:
        """Take one step for each of so many rows. Returns the sum of the losses met."""
        done, total, change = 0, 0.0, (rates[1] - rates[0]) / max(1, rows)
        for packed, starts in blocks:
            total = self.descent.run(packed, starts, total, rates[0], change, done, seed & 0xFFFFFFFF)
            done += len(starts)
            give_up_if_unwanted()
            if not np.isfinite(total):
                raise OptionError(_DIVERGED)
        self.descent.settle()
        return total

    def expect_finite(self) -> None:
        extremes = [extreme for array in self.weights if array.size for extreme in (array.min(), array.max())]
        if not np.abs(extremes).max() < _LARGEST_WEIGHT:
            raise OptionError(_DIVERGED)


def _learner_with(
    recipe: Recipe, targets: Targets, weights: tuple[np.ndarray, ...], slowing: Slowing | None
) -> Learner:
    table, dense, bias = weights
    learner = Learner(recipe, targets, len(bias), np.broadcast_to(np.float32(0), len(table)), dense.shape[1])
    learner.set_weights(weights)
    if slowing:
        learner.slow_down(slowing)
    return learner
