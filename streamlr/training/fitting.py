"""Fitting a model to a subset of a corpus: survey, pack, scale, descend, calibrate."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamlr._kernels.training.shuffling import derive_seed
from streamlr.errors import DataError, OptionError, quoted
from streamlr.evaluation.judging import Outcome, total_figures
from streamlr.model.model import LABEL_THRESHOLD, Model
from streamlr.model.parts import Dense, Parts, frequency_codes, output_count
from streamlr.model.scorers import fold
from streamlr.options import Recipe
from streamlr.reading.labels import Batch
from streamlr.reading.records import rows_that_fit
from streamlr.reading.spelling import find_label
from streamlr.training import defaults
from streamlr.training.blocks import Rows, in_order, shuffled
from streamlr.training.calibration import fit_temperature
from streamlr.training.continuing import inherit_weights, merged_keys, with_earlier_rows
from streamlr.training.corpus import Corpus
from streamlr.training.epochs import Checkpoint, run_epochs
from streamlr.training.learner import Learner, TrainingSet
from streamlr.training.packing import Counts, Packer
from streamlr.training.rehearsal import rehearsal
from streamlr.training.spelling import spell_strongest
from streamlr.training.subsets import Subset
from streamlr.training.survey import Survey, survey
from streamlr.vectors.index import Vectors

_CALIBRATION_ROWS, _FEWEST_CALIBRATION_ROWS = 3000, 10
_FEWEST_ANSWERS = 100  # that give the shares of the answers
_REFIT_BELOW_ROWS = 20 * _CALIBRATION_ROWS  # where the held-out rows would be missed


class Held(NamedTuple):
    """Rows that are not trained on."""

    corpus: Corpus
    subset: Subset


def pack_locally(
    corpus: Corpus,
    subset: Subset,
    packer: Packer,
    counts: Counts | None,
    expected_bytes: float | None,
    extra: Iterable[Rows] = (),
) -> TrainingSet:
    """Shuffled if the size is given, and otherwise in input order."""
    rows = chain(packer.rows(corpus, subset, counts), extra)
    if expected_bytes is None:
        return TrainingSet(in_order(rows, corpus.new_spill()), corpus.run.threads)
    blocks = shuffled(rows, subset.count, expected_bytes, derive_seed(packer.recipe.seed, 1), corpus.new_spill)
    return TrainingSet(blocks, corpus.run.threads)


@dataclass
class Job:
    """What stays the same over the fits of one run."""

    corpus: Corpus
    labels: list[str]
    vectors: Vectors | None = None
    start: Parts | None = None  # the model to continue from
    pack: Callable[..., TrainingSet] = field(default=pack_locally)
    interrupt: Callable[[], None] = field(default=lambda: None)  # may raise, to give up


def _weight_factors(recipe: Recipe, labels: list[str], facts: Survey, rows: int) -> np.ndarray:
    """Class weights, scaled so that the mean weight of a row is 1."""
    if facts.total_weight == 0:
        raise DataError("every row has the weight 0")
    if recipe.task != "classes":
        return np.array([rows / facts.total_weight])
    factors = np.ones(len(labels))
    if recipe.class_weight == "balanced":
        factors = 1 / np.where(facts.label_weights > 0, facts.label_weights, np.inf)
    else:
        for label, weight in recipe.class_weight or ():
            if (number := find_label(labels, label)) is None:
                raise OptionError(f"--class-weight names {quoted(label)}, but no row has that label")
            factors[number] = float(weight)
    if not (total := math.fsum(factors * facts.label_weights)):
        raise OptionError("--class-weight gives every row the weight 0")
    return factors * rows / total


def _first_bias(recipe: Recipe, facts: Survey) -> Any:
    """The bias learns slowly, so where it must end far from 0 it starts there."""
    if recipe.task == "multi-label":
        return np.log((facts.label_weights + 1) / (facts.total_weight - facts.label_weights + 1))
    return facts.mean_rating


def _unknown_rate(recipe: Recipe, word_frequencies: np.ndarray, tallies: np.ndarray) -> float | None:
    """The share of words that new rows should find unknown: those that would be, were their own row left out."""
    words, tokens, tokens_with_vectors = tallies.tolist()
    if not recipe.ngrams:
        return 1 - tokens_with_vectors / tokens if tokens_with_vectors else None
    return 1 - int(word_frequencies[word_frequencies > recipe.min_df].sum()) / words if words else None


def _packer(job: Job, recipe: Recipe, facts: Survey, rows: int) -> tuple[Packer, int]:
    """How rows will be packed, and how many of the features come from the model that is continued."""
    outputs, start = output_count(recipe.task, len(job.labels)), job.start
    keys, inherited, centre, scale = facts.keys, 0, facts.centre, 1.0
    if start:
        keys, inherited = merged_keys(start, keys, defaults.feature_limit(recipe, outputs))
        centre, scale = start.dense.centre, start.dense.scale
    elif recipe.standardize and facts.mean_square_offset > 1e-20:
        scale = defaults.dense_length(len(keys) > 0) / math.sqrt(facts.mean_square_offset)
    factors = _weight_factors(recipe, job.labels, facts, rows)
    return Packer(recipe, job.vectors, keys, len(job.labels), outputs, centre, scale, factors), inherited


def _rate(packer: Packer, facts: Survey, scales: np.ndarray, shares: np.ndarray) -> float:
    """`shares` has the share of the rows that each feature is in."""
    recipe, sparse_length = packer.recipe, float(len(scales) > 0)
    if recipe.learning_rate is not None:
        return recipe.learning_rate
    if not recipe.normalize:
        sparse_length = math.fsum(shares * scales**2) * facts.mean_square_value
    rate = defaults.learning_rate(
        recipe, packer.outputs, max(sparse_length, facts.mean_square_offset * packer.scale**2)
    )
    return min(rate, 0.5 / recipe.l2) if recipe.l2 else rate


def _descend(
    job: Job, recipe: Recipe, subset: Subset, held: Held | None = None, checkpoint: Checkpoint | None = None
) -> tuple[Parts, np.ndarray]:
    """One uncalibrated fit, and for each of its features a row that has it."""
    corpus, labels, start, rows = job.corpus, job.labels, job.start, subset.count
    outputs = output_count(recipe.task, len(labels))
    facts = survey(corpus, subset, recipe, job.vectors, len(labels), defaults.feature_limit(recipe, outputs))
    job.interrupt()
    packer, inherited = _packer(job, recipe, facts, rows)
    keys, counts = packer.keys, packer.new_counts()
    expected_bytes = rows * packer.row_bytes(facts.features_per_row) if recipe.shuffle else None
    stand_ins = rehearsal(start, inherited, labels, facts.label_rows, packer) if start and recipe.shuffle else ()
    training = job.pack(corpus, subset, packer, counts, expected_bytes, stand_ins)
    validation = pack_locally(held.corpus, held.subset, packer, None, None) if held else None

    frequencies, examples = counts.table.sum(axis=1, dtype=float), counts.examples
    scales = defaults.feature_scales(recipe, keys, frequencies, counts.table, rows)
    if start:
        scales[:inherited] = start.scales[:inherited]
    statistics: dict[str, Any] = {
        "rows": rows,
        "label_rows": facts.label_rows.tolist(),
        "unknown_rate": _unknown_rate(recipe, frequencies[keys >> 30 == 1], counts.words),
        "mean_rating": float(facts.mean_rating) if recipe.task == "rating" else None,
    }
    del counts  # as large as the weights that come next
    rate = _rate(packer, facts, scales, frequencies / rows)
    learner = Learner(recipe, scales**2, outputs, len(packer.centre))
    if start:
        inherit_weights(learner, start, inherited, labels)
        frequencies[:inherited] += start.frequencies[:inherited]
        statistics = with_earlier_rows(statistics, start, labels)
    elif recipe.intercept:
        learner.bias[:] = _first_bias(recipe, facts)
    epochs = recipe.epochs or defaults.epochs(statistics["rows"], len(labels))
    history = run_epochs(learner, training, validation, epochs, rate, corpus.new_spill, checkpoint, job.interrupt)

    weights, used = learner.cells[:, 1:], scales > 0
    np.divide(weights, scales[:, None], out=weights, where=used[:, None])
    if not used.all():
        keys, scales, weights, frequencies, examples = (a[used] for a in (keys, scales, weights, frequencies, examples))
    dense = Dense(learner.dense, packer.centre, packer.scale)
    if job.vectors:
        fold(dense, job.vectors)
    parts = Parts(labels, recipe, keys, scales, weights, learner.bias, dense)
    parts.frequency_codes = frequency_codes(frequencies)
    parts.training = statistics | {"learning_rate": rate, "history": history}
    if start:
        parts.temperature, parts.spellings = start.temperature, start.spellings
    return parts, examples


def held_out_figures(model: Model, held: Held) -> dict[str, Any]:
    most_rows = rows_that_fit(len(model.warmed().parts.labels))
    return total_figures(model, held.corpus.map(lambda batch, _: Outcome(model, batch).sums(), held.subset, most_rows))


def _calibrate(parts: Parts, vectors: Vectors | None, held: Held) -> dict[str, Any]:
    """Set the temperature. Returns how the model does on a sample of the held-out rows."""
    model = Model(parts, vectors).warmed()

    def score(batch: Batch, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outcome = Outcome(model, batch)
        return outcome.scores, outcome.truth

    sample = held.subset.first(min(_CALIBRATION_ROWS * 3, 4 * rows_that_fit(len(parts.labels))))
    scores, truth = map(np.concatenate, zip(*held.corpus.map(score, sample), strict=True))
    independent = model.task == "multi-label"
    usable = truth.any(axis=1) | independent
    if parts.recipe.calibrate and np.count_nonzero(usable) >= _FEWEST_CALIBRATION_ROWS:
        parts.temperature = fit_temperature(scores[usable], truth[usable], independent)
    probabilities, best = model.probabilities(scores)
    figures: dict[str, Any] = {
        "held_out_rows": len(scores),
        "confidence": math.fsum(probabilities.max(axis=1)) / len(scores),
    }
    # The true shares are known from all rows, so the sample need only give how far the answers stray from them.
    answers = probabilities >= LABEL_THRESHOLD if independent else np.arange(truth.shape[1]) == best[:, None]
    true_shares = np.array(parts.training["label_rows"]) / parts.training["rows"]
    shares = np.maximum(0, true_shares + answers.mean(axis=0) - truth.mean(axis=0))
    if answers.sum() >= _FEWEST_ANSWERS:
        figures["predicted_shares"] = shares.tolist()
    return figures | ({} if independent else {"accuracy": float(truth[np.arange(len(best)), best].mean())})


def fit(
    job: Job,
    recipe: Recipe,
    subset: Subset,
    validation: Held | None = None,
    checkpoint: Checkpoint | None = None,
    spell: bool = False,
) -> Model:
    """Nothing outside `subset` and `validation` has any part in the result."""
    recipe = defaults.settle_features(recipe, job.corpus.text_bytes)
    has_probabilities = recipe.task != "rating"
    held_rows = min(_CALIBRATION_ROWS, subset.count // 5)
    figures: dict[str, Any] = {}
    if validation or not (has_probabilities and recipe.calibrate) or held_rows < _FEWEST_CALIBRATION_ROWS:
        parts, examples = _descend(job, recipe, subset, validation, checkpoint)
        if validation and has_probabilities:
            figures = _calibrate(parts, job.vectors, validation)
    else:
        rest, held = subset.hold_out(held_rows)
        refits = subset.count < _REFIT_BELOW_ROWS
        parts, examples = _descend(job, recipe, rest, None, None if refits else checkpoint)
        figures = _calibrate(parts, job.vectors, Held(job.corpus, held))
        if refits:
            temperature = parts.temperature
            del parts
            parts, examples = _descend(job, recipe, subset, None, checkpoint)
            parts.temperature = temperature
    parts.training |= figures
    if spell:
        parts.spellings = spell_strongest(parts, job.corpus, examples)
    return Model(parts, job.vectors)
