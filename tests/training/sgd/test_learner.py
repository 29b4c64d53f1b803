"""The losses and penalties, against scikit-learn and a NumPy twin."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

import streamlr
from streamlr import OptionError
from tests import twins
from tests.support import (
    TEXTS,
    accuracy,
    model_bytes,
    topic_rows,
)

TOPICS, NEW_TOPICS = topic_rows(1500), topic_rows(1000, seed=1)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "perceptron"])
@pytest.mark.parametrize("classes", [2, 5])
def test_each_loss_learns_and_is_calibrated(loss, classes):
    rows, test = (topic_rows(4000, classes, seed, signal=0.1) for seed in (0, 1))
    model = streamlr.train(rows, loss=loss)
    assert accuracy(model, test) > 0.7
    assert model.predict_proba([text for _, text in test]).max(axis=1).mean() == pytest.approx(
        accuracy(model, test),
        abs=0.05 if loss == "perceptron" else 0.04,  # whose scores grow with the rows, and so outgrow a fold's
    )


@pytest.mark.parametrize(
    ("loss", "classes"), [("logistic", 2), ("logistic", 3), ("hinge", 2), ("hinge", 3), ("squared", 3)]
)
def test_long_runs_reach_the_objective_of_scikit_learn(loss, classes):
    rows, l2 = [(label[1:], text) for label, text in topic_rows(300, classes, vocabulary=100, signal=0.1)], 0.003
    model = streamlr.train(rows, loss=loss, l2=l2, epochs=1500, char_ngrams=0, calibrate=False, intercept=False)
    matrix, targets = twins.design_matrix(model, [text for _, text in rows]), [int(label) for label, _ in rows]
    settings = {"fit_intercept": False, "tol": 1e-8, "max_iter": 10**5}
    peer = {
        "logistic": LogisticRegression(alpha=l2 * len(rows), **settings),
        "hinge": LinearSVC(
            C=1 / (l2 * len(rows)), loss="hinge", multi_class="crammer_singer" if classes > 2 else "ovr", **settings
        ),
        "squared": Ridge(l2 * len(rows), fit_intercept=False),
    }[loss].fit(matrix, targets)

    def objective(weights):
        losses = [twins.loss_and_gradient(loss, *row)[0] for row in zip(matrix @ weights, targets, strict=True)]
        return np.mean(losses) + l2 / 2 * np.square(weights).sum()

    assert objective(twins.all_weights(model)) == pytest.approx(objective(np.atleast_2d(peer.coef_).T), rel=0.01)


@pytest.mark.parametrize("term_value", ["presence", "count"])
def test_an_epoch_on_many_features_and_vectors_equals_the_twin(each_path, glove, term_value):
    wide = topic_rows(60, words=900, vocabulary=10**6, signal=0.1)
    rows = [(label, f"{text} {review}") for (label, text), review in zip(wide, TEXTS, strict=False)]
    steps = {"epochs": 1, "learning_rate": 0.5, "decay": "constant", "shuffle": False, "calibrate": False}
    options = {"char_ngrams": 0, "term_value": term_value, "bias_rate": 1, "exact_weights": True}
    options |= {"max_features": 10**6}
    model = streamlr.train(rows, vectors=glove, **options, **steps)
    assert len(model.scorer.store) > 1 << 16  # so that rows hold both sizes of feature number
    matrix = twins.design_matrix(model, [text for _, text in rows], streamlr.Vectors(glove))
    targets, start = [int(label[1]) for label, _ in rows], np.zeros((matrix.shape[1], 3))
    weights, _ = twins.sgd(matrix, targets, [1] * 60, start, np.zeros(3), [0.5] * 60, "logistic")
    np.testing.assert_allclose(twins.all_weights(model), weights, atol=3e-5)


@pytest.mark.parametrize("l2", [0, 1e-5])
def test_l1_gives_true_zeros_and_a_smaller_file(l2):
    full, sparse = streamlr.train(TOPICS, char_ngrams=0), streamlr.train(TOPICS, char_ngrams=0, l1=3e-4, l2=l2)
    sparse.save("m")
    assert sparse.describe()["nonzero_weights"] < 0.05 * full.describe()["nonzero_weights"]
    assert len(model_bytes(sparse)) < 0.65 * len(model_bytes(full)) and accuracy(sparse, NEW_TOPICS) > 0.95
    assert (twins.all_weights(streamlr.load("m")) == twins.all_weights(sparse)).all()


def test_multi_label_and_rating_models():
    pairs = list(zip(TOPICS[::2], TOPICS[1::2], strict=True))
    tagged = streamlr.train([([a[0], b[0]], f"{a[1]} {b[1]}") for a, b in pairs], multi_label=True)
    assert sorted(tagged.predict("t0x1 t0x2 t0x3 t2x1 t2x2 t2x5")) == ["c0", "c2"]
    rating = streamlr.train([(100 + 10 * int(label[1]), text) for label, text in TOPICS], loss="squared")
    truth = [100 + 10 * int(label[1]) for label, _ in NEW_TOPICS]
    assert np.abs(np.subtract(rating.predict(text for _, text in NEW_TOPICS), truth)).mean() < 3


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_huge_rate_is_an_error_that_names_the_option(loss):
    with pytest.raises(OptionError, match="learning_rate"):
        streamlr.train([(label[1], text) for label, text in TOPICS], loss=loss, learning_rate=1e30)
