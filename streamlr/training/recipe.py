"""From the options that were given and the facts of the rows to a recipe. docs/algorithms.md gives the reasons."""

import math
from collections.abc import Set
from copy import replace
from typing import Any

import numpy as np

from streamlr.errors import OptionError
from streamlr.model.features import TextFeatures
from streamlr.options import FeatureOptions, RecipeOptions, flag
from streamlr.reading.labels import Targets
from streamlr.training.job import Job
from streamlr.training.rows.samples import new_texts
from streamlr.training.rows.subsets import Listed

_SMALL_TEXT_BYTES, _HIGH_UNKNOWN_RATE = 8 << 20, 0.05
_MOST_DISCOUNTED_REPEATS = 8  # past so many, repeated rows make a corpus large, since they take time
_PROBE_BYTES, _PROBE_RUNS = 1 << 20, 32
_DROPOUT, _MOST_ROWS_FOR_DROPOUT = 0.3, 100_000
_FEWEST_PASSES, _MOST_PASSES = 4, 30
# Past so many passes and so much text in all of them, longer steps stand in for more passes.
_ENOUGH_PASSES, _ENOUGH_BYTES, _BOOST_POWER = 8, 4 << 20, 0.8
_FEW_ROWS = 10
_VECTORS_BESIDE_ENCODER = 0.6  # of the weight that they would have alone, which the encoder gets
_TREE_DEFAULTS = {"term_value": "log", "idf": "steep", "ngram_weight": 0.6, "dropout": 0.0}
_OF_NGRAMS = ("term_value", "text_edges", "idf", "ngram_weight", "min_df", "max_features", "dropout")


class Recipe(RecipeOptions):
    """The options with nothing left open. The defaults here are those of a plain linear model."""

    char_ngrams: str = "0"
    term_value: str = "presence"
    text_edges: bool = False
    idf: str = "sqrt"
    ngram_weight: float = 1.0
    vector_weight: float = 1.0
    tree: bool = False
    one_vs_rest: bool = False
    dropout: float = 0.0
    epochs: int = _FEWEST_PASSES
    rate_scale: float = 1.0  # of the default learning rate

    def __post_init__(self) -> None:
        """Its values were checked as options."""

    def as_options(self, rate: float) -> RecipeOptions:
        """Those that give the same model, whose first rate was this."""
        options = RecipeOptions.take(dict(vars(self)))
        return options if self.rate_scale == 1 else replace(options, learning_rate=rate)


def telling_classes(label_rows: np.ndarray) -> np.ndarray:
    """Without any class of a few rows among large ones, which is often a slip, and lacks nearly every feature."""
    telling = np.flatnonzero(label_rows >= max(1, min(_FEW_ROWS, label_rows.max(initial=0) / _FEW_ROWS**2)))
    return telling if len(telling) > 1 else np.flatnonzero(label_rows)


def telling_labels(job: Job) -> int:
    return len(telling_classes(job.census.totals.plus(job.start.totals).label_rows))


def _texts_per_label(job: Job) -> float:
    return (job.census.texts + job.start.totals.rows) / max(2, telling_labels(job))


def is_plain_descent(options: RecipeOptions) -> bool:
    """Whoever asks for a penalty, or for the rows in their order, gets no noise in the steps."""
    return bool(options.l1 or options.l2 or not options.shuffle or options.loss == "squared")


def _schedule(job: Job, options: RecipeOptions) -> tuple[int, float]:
    """The epochs, and the multiple of the usual rate. Each label needs enough steps of its own.

    A text that comes five times has five passes in each epoch. It should still move the weights only as far as a text
    that comes once, and many short steps are steadier than few long ones.
    """
    passes = min(_MOST_PASSES, max(_FEWEST_PASSES, round(400 / math.sqrt(_texts_per_label(job)))))
    if options.tree:
        passes = _FEWEST_PASSES
    repeats, boost = max(1, job.census.repeats), 1.0
    if options.loss == "logistic" and options.learning_rate is None and not (job.encoder or is_plain_descent(options)):
        enough = min(passes, max(_ENOUGH_PASSES, math.ceil(_ENOUGH_BYTES * repeats / (job.corpus.text_bytes + 1))))
        passes, boost = enough, (passes / enough) ** _BOOST_POWER
    is_quick = (
        job.corpus.text_bytes <= _MOST_DISCOUNTED_REPEATS * _SMALL_TEXT_BYTES and repeats <= _MOST_DISCOUNTED_REPEATS
    )
    epochs = passes if is_quick else max(_FEWEST_PASSES, math.ceil(passes / repeats))
    return epochs, boost * passes / repeats / epochs


def weight_beside_ngrams(job: Job) -> float:
    """The less text there is, the less n-grams can tell."""
    megabytes = (job.census.texts + job.start.totals.rows) * job.corpus.text_bytes / job.corpus.rows / 1e6
    return min(1.5, max(0.15, 0.45 / math.cbrt(megabytes or 1)))


def _vector_weight(job: Job) -> float:
    return round(weight_beside_ngrams(job) * (_VECTORS_BESIDE_ENCODER if job.encoder else 1), 2)


def _unknown_rate(job: Job) -> float:
    """About what share of a new row's words the corpus lacks, from a sample.

    In the sample that is the share of the words met once (Good and Turing). By Heaps's law the vocabulary grows as
    a power of the text, so the rate falls as that power less one, which is those words' share of the vocabulary.
    """
    corpus = job.corpus
    words = TextFeatures(FeatureOptions(1, "0"), job.token_table)
    length = math.ceil(corpus.rows * _PROBE_BYTES / corpus.text_bytes / _PROBE_RUNS)
    starts = np.arange(_PROBE_RUNS) * corpus.rows // _PROBE_RUNS
    runs = Listed(np.unique(np.minimum(starts[:, None] + np.arange(length), corpus.rows - 1)))
    sample = new_texts(corpus, job.census, runs, len(runs.numbers))  # a repeated row would make its words seem common
    keys = np.concatenate(list(sample.map(lambda batch: words.featurizer().sparse(corpus.texts_in(batch))[1])))
    if not len(keys):
        return 0.0
    counts = np.unique(keys, return_counts=True)[1]
    once = np.count_nonzero(counts == 1)
    return once / len(keys) * max(1, job.census.texts / len(sample.numbers)) ** (once / len(counts) - 1)


def _defaults(options: RecipeOptions, job: Job) -> dict[str, Any]:
    """Whoever asks for other n-grams, or for a penalty, gets just that."""
    corpus = job.corpus
    repeats = min(_MOST_DISCOUNTED_REPEATS, max(1, job.census.repeats))
    is_usual = options.ngrams > 1 and options.term_value != "count" and options.idf in ("auto", "sqrt")
    is_usual &= options.normalize and corpus.text_bytes > 0
    is_small = is_usual and corpus.text_bytes / repeats <= _SMALL_TEXT_BYTES
    has_characters = is_small or options.char_weight != RecipeOptions.char_weight
    if is_usual and not has_characters and options.char_ngrams == "auto":
        has_characters = _unknown_rate(job) > _HIGH_UNKNOWN_RATE
    has_many_classes = job.head.is_softmax and telling_labels(job) > 2
    pair_weight = 0.7 if has_many_classes or job.head.targets is Targets.SEVERAL_LABELS else 0.85
    has_few_rows = corpus.rows / repeats + job.start.totals.rows < _MOST_ROWS_FOR_DROPOUT
    defaults = {
        "char_ngrams": "3-5" if has_characters else "0",
        "term_value": "log" if is_small and has_many_classes else "presence",
        "idf": "sqrt",
        "text_edges": is_usual,
        "ngram_weight": pair_weight if is_usual else 1.0,
        "vector_weight": _vector_weight(job) if corpus.text_bytes and options.has_ngrams else 1.0,
        "one_vs_rest": False,
        "dropout": _DROPOUT if is_usual and has_few_rows and not is_plain_descent(options) else 0.0,
    }
    return defaults | _TREE_DEFAULTS if options.tree else defaults


def _fixed(recipe: Recipe, job: Job, is_validated: bool) -> list[tuple[dict[str, Any], str]]:
    """The options that can have only one value for this model, and why."""

    def plain(*names: str) -> dict[str, Any]:
        return {name: getattr(Recipe(), name) for name in names}

    head = job.head
    has_own_losses = recipe.tree or head.targets is Targets.SEVERAL_LABELS
    has_own_losses |= recipe.loss == "squared-hinge" and head.is_softmax
    has_no_classes = recipe.tree or not head.is_exclusive
    rules = [
        (job.corpus.dimension, plain("char_ngrams", *_OF_NGRAMS) | {"ngrams": 0}, "on dense features"),
        (not recipe.has_ngrams, plain(*_OF_NGRAMS), "without n-grams"),
        (not recipe.char_range[0], plain("char_weight"), "without character n-grams"),
        (recipe.ngrams < 2 and not recipe.text_edges, plain("ngram_weight"), "without word pairs"),
        (not job.dimension, plain("vector_weight", "standardize"), "without --vectors"),
        (not recipe.standardize, plain("vector_weight"), "with --no-standardize"),
        (has_no_classes, {"supervised_weight": False}, "for a tree, several labels or a rating"),
        (has_own_losses, {"one_vs_rest": True}, "where each label has a loss of its own"),
        (not head.labels, {"one_vs_rest": False}, "for a rating"),
        (recipe.loss != "hinge", plain("cost"), "without --loss hinge"),
        (job.corpus.has_shares and not recipe.tree, {"loss": "logistic"}, "on probabilities"),
        (not recipe.intercept, plain("bias_rate"), "with --no-intercept"),
        (not is_validated, plain("patience"), "without --valid or --valid-share"),
        (recipe.tree, plain("patience"), "for a tree, which runs all its epochs"),
    ]
    return [(values, why) for applies, values, why in rules if applies]


def resolve(options: RecipeOptions, given: Set[str], job: Job, is_validated: bool) -> Recipe:
    """An option that was given and would change nothing is refused, so that the recipe says what was done."""
    defaults = {
        name: value for name, value in _defaults(options, job).items() if getattr(options, name) in (None, "auto")
    }
    if options.epochs is None:
        defaults["epochs"], defaults["rate_scale"] = _schedule(job, options)
    recipe = Recipe(**vars(options) | defaults)
    for values, why in _fixed(recipe, job, is_validated):
        for name in sorted(given - defaults.keys()):
            if name in values and getattr(recipe, name) != values[name]:
                raise OptionError(f"{flag(name)} would change nothing {why}; leave it out")
        recipe = replace(recipe, **values)
    return recipe
