"""The compiled SGD loop, against finite differences of its own loss and against a NumPy twin.

The rows are texts that go through the real tokenizer and packer, so a failure shrinks to a few words and weights.
"""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamlr._kernels.base.columns import Column
from streamlr._kernels.model.calibration import Calibration, Link
from streamlr._kernels.text.normalize import NEWEST_TABLE, token_table
from streamlr._kernels.training.shuffling import row_starts
from streamlr.heads import head_type
from streamlr.heads.calibrating import Evidence, FullObjective, ShortlistObjective
from streamlr.model.features import TextFeatures
from streamlr.model.fields import NODES, FieldFeatures
from streamlr.reading.fields import with_fields
from streamlr.reading.labels import Batch, Targets
from streamlr.reading.layout import OtherColumns
from streamlr.reading.records import cells_of
from streamlr.training.packing.packer import Packer
from streamlr.training.recipe import Recipe
from streamlr.training.sgd.learner import Learner, Slowing
from tests import twins
from tests.support import index_of

RATE = 1 / 1024
WORDS = ["great", "soup", "but", "slow", "and", "never", "again", "good", "bad", "the", "was", "so"]
KINDS = {
    f"{loss}, {name}": ({"loss": loss, "multi_label": multi_label}, labels)
    for loss in ("logistic", "hinge", "perceptron")
    for name, labels, multi_label in (("two classes", 2, False), ("three classes", 3, False), ("multi-label", 3, True))
}
KINDS |= {"a tree's node": ({"multi_label": True, "loss": "squared-hinge"}, 11)}
KINDS |= {"one against the rest": ({"one_vs_rest": True}, 3), "hinge with a cost": ({"loss": "hinge", "cost": 0.4}, 3)}
KINDS |= {"hinge with a cost, two classes": ({"loss": "hinge", "cost": 0.4}, 2)}
KINDS |= {"19 classes": ({}, 19), "rating": ({"loss": "squared"}, 0), "soft labels": ({"soft_labels": True}, 2)}
# Half of the texts have enough features for the loops that take eight or sixteen at a time.
short_texts = st.lists(st.sampled_from([*WORDS, "unknown"]), max_size=8)
texts = st.one_of(short_texts, st.tuples(st.permutations(WORDS), short_texts).map(lambda two: two[0] + two[1]))
weights = st.floats(0.0625, 0.5) | st.floats(-0.5, -0.0625)  # away from the kink of L1


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    """Of one dimension, the packed rows hold floats; of more, 16-bit numbers."""

    def index(dimension):
        matrix = np.random.default_rng(dimension).normal(0, 0.3, (len(WORDS) - 2, dimension)).round(4)
        lines = (f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, matrix, strict=False))
        return index_of("".join(lines), tmp_path_factory.mktemp("vectors"))

    return [None, *map(index, (1, 5, 41))]


@dataclass
class Problem:
    recipe: Recipe
    packer: Packer
    scales: np.ndarray
    batch: Batch
    parameters: np.ndarray  # a row for each feature and dimension, then the bias
    slowing: Slowing | None = None
    wanted: np.ndarray | None = None  # soft targets, for one stand-in that has every feature
    unused: int = 0  # features that come before the others, and are in no row

    @cached_property
    def packed(self):
        keys = np.concatenate([np.arange(1, self.unused + 1), self.packer.keys]).astype(np.uint32)
        if self.wanted is None:
            units = replace(self.packer, keys=keys).pack(self.batch)[0]
        else:
            units = self.packer.pack_stand_ins(keys[None], self.packer.centre[None] + 0.25, self.wanted[None])
        return units, row_starts(units, np.array([len(units)]), np.array([len(self.batch)]))

    @cached_property
    def matrix(self):
        packer, rows = self.packer, [text.decode() for text in self.batch.features]
        sparse = twins.scaled_features(self.recipe, packer.keys, self.scales, rows)
        return np.hstack([sparse, twins.standardized_means(packer.vectors, packer.centre, packer.scale, rows)])

    @property
    def targets(self):
        batch = self.batch
        if batch.values is not None:
            return batch.values.tolist()
        if self.recipe.multi_label or self.recipe.one_vs_rest:
            return [set(labels.tolist()) for labels in np.split(batch.labels, batch.edges[1:-1])]
        return batch.labels.tolist()

    def learner(self, parameters):
        packer, features = self.packer, len(self.scales)
        squared_scales = np.append(np.ones(self.unused), self.scales**2)
        learner = Learner(self.recipe, packer.head.targets, packer.head.outputs, squared_scales, packer.dense_width)
        if self.slowing:
            learner.slow_down(self.slowing)
        learner.table[self.unused :, 1:] = parameters[:features] * self.scales[:, None]
        learner.dense[:], learner.bias[:] = parameters[features:-1].T, parameters[-1]
        return learner

    def after(self, first_rate, last_rate):
        learner = self.learner(self.parameters)
        learner.learn([self.packed], len(self.batch), (first_rate, last_rate))
        return np.vstack([learner.table[self.unused :, 1:] / self.scales[:, None], learner.dense.T, learner.bias])

    def objective(self, parameters):
        recipe, penalized = self.recipe, parameters[:-1]
        penalty = recipe.l2 / 2 * np.square(penalized).sum() + recipe.l1 * np.abs(penalized).sum()
        return self.learner(parameters).descent.run(*self.packed) + penalty


def packer_of(recipe, head, vectors, keys, centre, scale):
    features = TextFeatures(recipe, token_table(NEWEST_TABLE))
    return Packer(features, head, vectors, keys, centre, scale, is_rounded=recipe.standardize)


def draw_batch(draw, head, rows):
    lists, values = [[] for _ in rows], None
    if head.targets is Targets.ONE_LABEL:
        lists = [[draw(st.integers(0, len(head.labels) - 1))] for _ in rows]
    elif head.targets is Targets.SEVERAL_LABELS:
        lists = [sorted(draw(st.sets(st.integers(0, len(head.labels) - 1)))) for _ in rows]
    else:
        values = draw(arrays(float, len(rows), elements=st.floats(0 if head.labels else -2, 1)))
    labels = np.array([label for labels in lists for label in labels], np.uint32)
    row_weights = draw(arrays(float, len(rows), elements=st.floats(0.25, 1)))
    return Batch(Column.of(rows), np.cumsum([0, *map(len, lists)]), labels, values, row_weights)


@st.composite
def problems(draw, kind, indexes, most_rows, **penalties):
    options, labels = KINDS[kind]
    recipe = Recipe(
        char_ngrams="0",
        ngrams=draw(st.sampled_from([2, 1, 0])),
        term_value=draw(st.sampled_from(["presence", "count", "log"])),
        normalize=not draw(st.booleans()),
        standardize=not draw(st.booleans()),
        bias_rate=1,
        shuffle=False,  # so that small steps are not rounded
        **options | {name: draw(st.sampled_from(values)) for name, values in penalties.items()},
    )
    head = head_type(recipe, labels)([str(label) for label in range(labels)])
    rows = [" ".join(words) for words in draw(st.lists(texts, min_size=1, max_size=most_rows))]
    known = {key for row in rows for key in twins.features(row.replace("unknown", ""), recipe.ngrams)}
    vectors = draw(st.sampled_from(indexes))
    centre = np.full(vectors.dimension if vectors else 0, 0.125, np.float32)
    keys = np.array(sorted(known), np.uint32)
    return Problem(
        recipe,
        packer_of(recipe, head, vectors, keys, centre, 0.75),
        draw(arrays(float, len(keys), elements=st.floats(0.25, 0.75))),
        draw_batch(draw, head, rows),
        draw(arrays(float, (len(keys) + len(centre) + 1, head.outputs), elements=weights)),
    )


def is_near_a_kink(problem, parameters, row=0, distance=0.05):
    if problem.recipe.loss not in ("hinge", "perceptron"):
        return False
    scores = problem.matrix[row] @ parameters[:-1] + parameters[-1]
    if problem.packer.head.is_exclusive and len(scores) > 1:
        scores = (scores[:, None] - scores)[np.triu_indices(len(scores), 1)]
    return min(np.abs(scores).min(), np.abs(np.abs(scores) - problem.recipe.cost).min()) < distance


def expect_finite_differences(objective, point, gradient, data, step=1 / 256):
    # One random direction sees a fault in any weight; the single weights then say in which.
    directions = [np.random.default_rng(0).choice([-1, 1], gradient.shape) / gradient.size**0.5]
    for place in data.draw(st.lists(st.integers(0, gradient.size - 1), min_size=1, max_size=4)):
        directions.append(np.eye(1, gradient.size, place).reshape(gradient.shape))
    for direction in directions:
        up, down = (objective(point + sign * step * direction) for sign in (1, -1))
        rounding = 1e-3 + 1e-4 * abs(up)
        assert (gradient * direction).sum() == pytest.approx((up - down) / (2 * step), abs=rounding, rel=3e-3)


def expect_a_step_against_the_gradient(problem, data, shares=1):
    assume(not is_near_a_kink(problem, problem.parameters))
    gradient = (problem.parameters - problem.after(RATE, RATE)) / RATE / shares
    expect_finite_differences(problem.objective, problem.parameters, gradient, data)


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_step_follows_the_finite_difference_gradient(each_path, indexes, kind, data):
    expect_a_step_against_the_gradient(data.draw(problems(kind, indexes, 1, l2=[0, 0.3], l1=[0, 0.2])), data)


@pytest.mark.parametrize("kind", ["logistic, two classes", "logistic, multi-label", "19 classes", "a tree's node"])
@given(data=st.data())
def test_a_slowed_step_takes_each_weights_share_of_the_gradient(each_path, indexes, kind, data):
    problem = data.draw(problems(kind, indexes, 1))
    rate_scales = data.draw(arrays(np.float32, len(problem.scales), elements=st.floats(0.25, 1, width=32)))
    is_new = data.draw(arrays(bool, problem.packer.head.outputs))
    shares = np.append(rate_scales, np.full(len(problem.packer.centre) + 1, 0.5))
    problem = replace(problem, slowing=Slowing(rate_scales, 0.5, np.float32(is_new)))
    expect_a_step_against_the_gradient(problem, data, np.where(is_new, 1, shares[:, None]))


@pytest.mark.parametrize("kind", ["logistic, two classes", "logistic, multi-label", "19 classes", "rating"])
@given(data=st.data())
def test_a_step_towards_soft_targets_follows_the_gradient(each_path, indexes, kind, data):
    problem = data.draw(problems(kind, indexes, 1))
    wanted = data.draw(arrays(float, problem.packer.head.outputs, elements=st.floats(0.01, 1)))
    wanted /= wanted.sum() if problem.packer.head.is_softmax else 1
    expect_a_step_against_the_gradient(replace(problem, wanted=wanted), data)


@pytest.mark.parametrize("link", ["softmax", "sigmoid", "shortlist"])
@given(data=st.data(), columns=st.sampled_from([1, 4]))
def test_calibration_follows_the_finite_difference_gradient(link, data, columns):
    columns = 1 if link == "shortlist" else columns
    scores = data.draw(arrays(np.float32, (6, 4), elements=st.floats(-3, 3, width=32)))
    wanted = np.eye(5)[data.draw(arrays(int, 6, elements=st.integers(0, 3 if link == "softmax" else 4)))][:, :4]
    wanted = data.draw(st.sampled_from([wanted, 0.6 * wanted + 0.1]))
    rows = Evidence(scores, wanted, data.draw(arrays(float, 6, elements=st.floats(0.25, 2))))
    if link == "shortlist":
        objective = ShortlistObjective(Calibration([1.5], [0.5]), rows, 50, earlier_rows=3)
    else:
        start = Calibration(np.linspace(0.5, 2, 4), np.linspace(-1, 1, 4))

        def probabilities(calibration, scores):
            return calibration.probabilities(Link.SOFTMAX if link == "softmax" else Link.SIGMOIDS, scores)[0]

        precisions = np.full((2, columns), 0.7)
        objective = FullObjective(start, rows, precisions, probabilities, link == "softmax")
    changes = data.draw(arrays(float, (2, columns), elements=st.floats(-0.5, 0.5)))
    expect_finite_differences(lambda point: objective.at(point)[0], changes, objective.at(changes)[1], data)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), unused=st.sampled_from([0, 0, 0xFFFF - 5]))  # so that rows hold both sizes of feature number
def test_an_epoch_equals_the_twin(each_path, indexes, kind, data, unused):
    problem = replace(data.draw(problems(kind, indexes, 8, l2=[0, 0.1, 19.9])), unused=unused)
    recipe, expected = problem.recipe, problem.parameters
    rates = np.linspace(0.05, 0.02, len(problem.batch) + 1)
    for row, target in enumerate(problem.targets):
        assume(not is_near_a_kink(problem, expected, row, distance=1e-3))
        step = [problem.matrix[row]], [target], [problem.batch.weights[row]], expected[:-1], expected[-1], [rates[row]]
        expected = np.vstack(twins.sgd(*step, recipe.loss, recipe.l2, cost=recipe.cost))
    np.testing.assert_allclose(problem.after(0.05, 0.02), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["logistic, two classes", "logistic, multi-label", "19 classes", "rating"])
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data(), weight=st.integers(2, 20))
def test_a_heavy_row_equals_so_many_copies_of_it(indexes, kind, data, weight):
    problem, rate = data.draw(problems(kind, indexes, 1)), 0.25
    assume(np.square(problem.matrix).sum() < 5)  # or the copies themselves would diverge
    heavy = replace(problem, batch=replace(problem.batch, weights=np.full(1, weight)))
    copies = np.repeat(problem.matrix, weight, axis=0), problem.targets * weight, [1] * weight
    start = problem.parameters[:-1], problem.parameters[-1]
    expected = twins.sgd(*copies, *start, [rate] * weight, problem.recipe.loss)
    np.testing.assert_allclose(heavy.after(rate, rate), np.vstack(expected), atol=5e-4)


@pytest.mark.parametrize(
    "kind", ["logistic, two classes", "logistic, multi-label", "19 classes", "rating", "a tree's node"]
)
@given(data=st.data())
def test_a_step_with_every_kind_of_column_follows_the_gradient(each_path, indexes, kind, data):
    problem = data.draw(problems(kind, indexes, 1, l2=[0, 0.3], l1=[0, 0.2]))
    columns = OtherColumns(("tags",), ("amount",), ("place",), (3,))
    cuts = np.append([np.nan, 0, -1, 1], np.full(NODES - 4, np.nan))[None]
    fields = FieldFeatures(
        columns,
        cuts,
        np.linspace(-1, 1, 2 * NODES, dtype=np.float32)[None] / 2,
        np.int32([[0, 1]]),
        np.ones(3),
        *np.float32([[0.1] * 4, [0.5] * 4]),
    )
    values = {
        "tags": data.draw(st.lists(st.sampled_from("abc"), max_size=3)),
        "amount": data.draw(st.none() | st.floats(-2, 2)),
        "place": data.draw(st.none() | st.lists(st.floats(-1, 1), min_size=3, max_size=3)),
    }
    cells = with_fields(problem.batch.features, columns, lambda name: cells_of([values[name]]), {})
    features = problem.packer.features._replace(fields=fields)
    keys = np.unique(features.featurizer().sparse(cells)[1])
    rows = len(keys) + len(problem.packer.centre) + columns.dense_width + 1
    problem = replace(
        problem,
        packer=replace(problem.packer, features=features, keys=keys),
        scales=data.draw(arrays(float, len(keys), elements=st.floats(0.25, 0.75))),
        batch=replace(problem.batch, features=cells),
        parameters=data.draw(arrays(float, (rows, problem.packer.head.outputs), elements=weights)),
    )
    assert features.are_fields(keys).sum() >= 3
    expect_a_step_against_the_gradient(problem, data)


def test_dropout_steps_on_a_random_share_of_the_features():
    text = " ".join(f"w{number}" for number in range(2000))
    recipe, keys = Recipe(ngrams=1, dropout=0.3), np.array(sorted(twins.features(text, 1)), np.uint32)
    head, no_centre = head_type(recipe, 2)(["0", "1"]), np.zeros(0, np.float32)
    batch = Batch(Column.of([text]), np.arange(2), np.uint32([1]), None, np.ones(1))
    packer = packer_of(recipe, head, None, keys, no_centre, 1)
    moved = Problem(recipe, packer, np.ones(2000), batch, np.zeros((2001, 1))).after(1, 1)[:-1]
    assert np.count_nonzero(moved) == pytest.approx(1400, abs=70)
    assert np.linalg.norm(moved) == pytest.approx(0.5, rel=1e-4)  # what is left of the row still has the length 1


def test_a_long_run_under_strong_l2_equals_the_twin():
    """The one factor that L2 shrinks is folded into the weights whenever it gets small."""
    rows, labels = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2
    problem = dense_problem(Recipe(l2=7, bias_rate=1, standardize=False), rows, labels, np.zeros((4, 1)))
    expected = twins.sgd(rows, labels.tolist(), [1] * 200, np.zeros((3, 1)), np.zeros(1), [0.1] * 200, "logistic", 7)
    np.testing.assert_allclose(problem.after(0.1, 0.1), np.vstack(expected), atol=1e-5)


def dense_problem(recipe, rows, labels, parameters):
    head, no_keys, centre = head_type(recipe, 2)(["0", "1"]), np.empty(0, np.uint32), np.zeros(3, np.float32)
    batch = Batch(np.float32(rows), np.arange(len(rows) + 1), np.uint32(labels), None, np.ones(len(rows)))
    packer = packer_of(recipe, head, None, no_keys, centre, 1)
    return Problem(recipe, packer, np.empty(0), batch, parameters)


def test_the_worked_step():
    rows, start = [[0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 0, 0]], np.array([[1.5], [2], [1], [0]])
    losses, gradients = [], []
    for row, label in zip(rows, [0, 1, 1, 0], strict=True):
        problem = dense_problem(Recipe(intercept=False, standardize=False), [row], [label], start)
        losses.append(problem.objective(start))
        gradients.append((start - problem.after(1, 1))[:, 0])
    assert round(np.mean(losses), 4) == 0.7975
    assert np.mean(gradients, axis=0).round(4).tolist() == [0.2044, -0.0417, 0.1709, 0]


@settings(max_examples=5)
@given(data=st.data())
def test_rounded_steps_follow_the_gradient_on_average(each_path, indexes, data):
    exact = data.draw(problems("19 classes", indexes, 1))
    exact = replace(exact, batch=replace(exact.batch, weights=np.array([0.25])))  # so that most steps are small
    rounded = replace(exact, recipe=replace(exact.recipe, shuffle=True))

    def step_of_the_bias(problem, seed):
        learner = problem.learner(problem.parameters * 4)
        learner.learn([problem.packed], 1, (0.125, 0.125), seed)
        return (learner.bias - np.float32(problem.parameters[-1] * 4)) / 0.125

    steps = np.array([step_of_the_bias(rounded, seed) for seed in range(400)])
    assert np.mean(steps == 0) > 0.1
    np.testing.assert_allclose(steps.mean(axis=0), step_of_the_bias(exact, 0), atol=0.003)
