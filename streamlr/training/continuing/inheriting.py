"""Which options of an earlier model carry over, and which cannot change."""

from dataclasses import asdict, fields
from typing import Any

from streamlr.errors import DataError, OptionError
from streamlr.heads import head_type
from streamlr.model.data import ModelData
from streamlr.model.scorers.ngrams import NgramScorer
from streamlr.model.scorers.selection import Selection
from streamlr.options import FeatureOptions, RecipeOptions, flag
from streamlr.reading.labels import Targets
from streamlr.vectors.index import Vectors

_OF_ONE_RUN = {"epochs", "learning_rate", "valid_share", "patience", "seed", "precision", "recall", "threshold"}
_IN_THE_WEIGHTS = (
    *(entry.name for entry in fields(FeatureOptions)),
    *("idf", "char_weight", "ngram_weight", "vector_weight", "standardize", "intercept", "tree"),
)
_IN_THE_PROBABILITIES = ("class_weight", "loss", "cost", "one_vs_rest", "calibrate", "max_size")
# An inherited option is decided anew if one of those beside it is given.
_DEPENDENT = {
    "dropout": {"l1", "l2", "shuffle"},
    "max_size": {"exact_weights"},
    "exact_weights": {"max_size"},
    "one_vs_rest": {"loss"},
}


def scorer_of(old: ModelData) -> NgramScorer:
    scorer = old.scorer.whole if isinstance(old.scorer, Selection) else old.scorer
    if not isinstance(scorer, NgramScorer):
        raise OptionError(f"--init cannot continue from a model whose scorer is {old.scorer.kind}")
    return scorer


def inherited_options(old: ModelData, given: dict[str, Any]) -> RecipeOptions:
    """The old model's options, with those given now."""
    given = {name: value for name, value in given.items() if value != "auto"}
    changed = {name for name, value in given.items() if value != getattr(old.recipe, name)}
    dropped = _OF_ONE_RUN | {name for name, causes in _DEPENDENT.items() if causes & changed}
    options = RecipeOptions.take(
        {name: value for name, value in asdict(old.recipe).items() if name not in dropped} | given
    )
    for name in _IN_THE_WEIGHTS:
        if getattr(options, name) != getattr(old.recipe, name):
            raise OptionError(f"with --init, {flag(name)} stays the model's: {getattr(old.recipe, name)}")
    takes_shares = options.soft_labels and old.head.targets is Targets.ONE_LABEL
    if head_type(options).targets != old.head.targets and not takes_shares:
        raise OptionError(
            f"with --init, --loss, --multi-label and --soft-labels must keep the model's task: {old.head.task}"
        )
    if old.recipe.promises and not options.promises and options.threshold is None:
        for name in _IN_THE_PROBABILITIES:
            if name in changed and getattr(options, name) != getattr(old.recipe, name):
                raise OptionError(
                    f"{flag(name)} changes the probabilities, so the --init model's thresholds would no longer hold; "
                    "give --precision or --recall to set new ones"
                )
    return options


def same_vectors(old: NgramScorer, vectors: Vectors | None) -> Vectors | None:
    """The vectors as the model was trained with them."""
    index_id = old.dense.index_id
    found = vectors.matching(index_id, old.token_table) if vectors and index_id else None
    if found is None and (vectors or index_id):
        wanted = "the --vectors that it was trained with" if index_id else "no --vectors"
        raise OptionError(f"the --init model needs {wanted}")
    return found


def expect_same_input(old: NgramScorer, dimension: int) -> None:
    """`dimension` is that of dense rows, or 0 for text."""
    expected = 0 if old.reads_text else old.dense.dimension
    if dimension != expected:
        raise DataError(f"the --init model needs {f'dense rows of {expected} numbers' if expected else 'text'}")
