"""The compiled SGD loop, against finite differences of its own loss and against a NumPy twin."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from streamlr._kernels.training.shuffling import row_starts
from streamlr.options import Recipe
from streamlr.training.learner import Learner
from tests import twins

# loss, outputs, multi-label
KINDS = [
    (loss, *shape) for loss in ("logistic", "hinge", "perceptron") for shape in ((1, False), (3, False), (3, True))
]
KINDS += [("logistic", 19, False), ("squared", 1, False)]
SHAPES = {"dense": (0, 5), "sparse": (6, 0), "both": (4, 41)}


@dataclass
class Problem:
    recipe: Recipe
    scales: np.ndarray
    counts: np.ndarray  # rows x features
    vectors: np.ndarray
    targets: list
    row_weights: np.ndarray
    parameters: np.ndarray  # a row for each feature and dimension, then the bias

    @classmethod
    def random(cls, seed, kind, shape, rows, **options):
        (loss, outputs, multi_label), (features, dimension) = kind, SHAPES[shape]
        chance = np.random.default_rng(seed)
        term_value, normalize = chance.choice(["presence", "count"]), bool(chance.integers(2))
        recipe = Recipe(
            loss=loss, multi_label=multi_label, term_value=term_value, normalize=normalize, bias_rate=1, **options
        )
        if multi_label:
            targets = [set(np.flatnonzero(chance.random(outputs) < 0.5).tolist()) for _ in range(rows)]
        else:
            targets = (
                chance.normal(size=rows) if loss == "squared" else chance.integers(max(2, outputs), size=rows)
            ).tolist()
        parameters = chance.uniform(0.05, 0.5, (features + dimension + 1, outputs))
        return cls(
            recipe,
            chance.uniform(0.3, 1, features),
            chance.integers(2 if term_value == "presence" else 3, size=(rows, features)),
            chance.normal(0, 0.2, (rows, dimension)),
            targets,
            chance.uniform(0.5, 1.5, rows),
            parameters * chance.choice([-1, 1], parameters.shape),
        )

    @property
    def matrix(self):
        sparse = self.counts * self.scales
        if self.recipe.normalize:
            sparse = sparse / np.maximum(np.linalg.norm(sparse, axis=1, keepdims=True), 1e-30)
        return np.hstack([sparse, self.vectors])

    def packed(self):
        def bits(values):
            return np.float32(values).reshape(-1).view(np.uint32).tolist()

        words = []
        for counts, vector, target, weight in zip(
            self.counts, self.vectors, self.targets, self.row_weights, strict=True
        ):
            labels = (
                sorted(target) if isinstance(target, set) else bits(target) if isinstance(target, float) else [target]
            )
            present = np.flatnonzero(counts)
            rare, common = present[:1], present[1:]
            body = labels + bits(vector) + rare.tolist()
            body += np.pad(common, (0, len(common) % 2)).astype(np.uint16).view(np.uint32).tolist()
            body += bits(counts[present]) if self.recipe.term_value == "count" else []
            words += [5 + len(body), len(vector), len(rare), len(common) | len(labels) << 16, *bits(weight), *body]
        words = np.array(words, np.uint32)
        return words, row_starts(words, np.array([len(words)]), np.array([len(self.targets)]))

    def learner(self, parameters):
        features = len(self.scales)
        learner = Learner(self.recipe, self.scales**2, parameters.shape[1], self.vectors.shape[1])
        learner.cells[:, 1:] = parameters[:features] * self.scales[:, None]
        learner.dense[:], learner.bias[:] = parameters[features:-1].T, parameters[-1]
        return learner

    def after(self, first_rate, last_rate):
        learner = self.learner(self.parameters)
        learner.learn([self.packed()], len(self.targets), first_rate, last_rate)
        return np.vstack([learner.cells[:, 1:] / self.scales[:, None], learner.dense.T, learner.bias])


def objective(problem, packed, parameters):
    recipe, weights = problem.recipe, parameters[:-1]
    penalty = recipe.l2 / 2 * np.square(weights).sum() + recipe.l1 * np.abs(weights).sum()
    return problem.learner(parameters).descent.run(*packed) + penalty


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS, ids=str)
@given(seed=st.integers(0, 10**6), l2=st.sampled_from([0, 0.3]), l1=st.sampled_from([0, 0.2]))
def test_a_step_follows_the_finite_difference_gradient(kind, shape, seed, l2, l1):
    problem, rate, step = Problem.random(seed, kind, shape, 1, l2=l2, l1=l1), 1 / 512, 1 / 256
    scores = problem.matrix[0] @ problem.parameters[:-1] + problem.parameters[-1]
    if kind[0] in ("hinge", "perceptron"):
        gaps = np.abs(np.append(scores, (scores[:, None] - scores)[np.triu_indices(len(scores), 1)]))
        assume(min(gaps.min(), np.abs(gaps - 1).min()) > 0.03)  # away from the kinks
    gradient, packed = (problem.parameters - problem.after(rate, rate)) / rate, problem.packed()
    places = np.random.default_rng(seed).permutation(gradient.size)[:12]
    for place in [*places, gradient.size - 1]:
        nudge = np.zeros_like(gradient)
        nudge.flat[place] = step
        up, down = (objective(problem, packed, problem.parameters + sign * nudge) for sign in (1, -1))
        assert gradient.flat[place] == pytest.approx((up - down) / (2 * step), abs=1e-3, rel=1e-3)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@given(seed=st.integers(0, 10**6), shape=st.sampled_from(list(SHAPES)), l2=st.sampled_from([0, 0.1, 7]))
def test_an_epoch_equals_the_twin(each_path, kind, seed, shape, l2):
    problem = Problem.random(seed, kind, shape, 30, l2=l2)
    rates = np.linspace(0.1, 0.04, 31)[:-1]
    weights, bias = twins.sgd(
        problem.matrix,
        problem.targets,
        problem.row_weights,
        problem.parameters[:-1],
        problem.parameters[-1],
        rates,
        kind[0],
        l2,
    )
    np.testing.assert_allclose(problem.after(0.1, 0.04), np.vstack([weights, bias]), atol=2e-5)


def test_the_worked_step():
    rows, start = np.array([[0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 0, 0.0]]), np.array([[1.5], [2], [1], [0]])
    losses, gradients = [], []
    for row, label in zip(rows, [0, 1, 1, 0], strict=True):
        problem = Problem(Recipe(intercept=False), np.empty(0), np.empty((1, 0)), row[None], [label], np.ones(1), start)
        losses.append(objective(problem, problem.packed(), start))
        gradients.append((start - problem.after(1, 1))[:, 0])
    assert round(np.mean(losses), 4) == 0.7975
    assert np.mean(gradients, axis=0).round(4).tolist() == [0.2044, -0.0417, 0.1709, 0]
