"""What --memory holds: how many features a model keeps, and whether it can be flat."""

import math

from streamlr.errors import OptionError
from streamlr.model.label_tree import MOST_CHILDREN
from streamlr.option_values import size_in_bytes
from streamlr.options import MAX_FLAT_LABELS, RecipeOptions

USUAL_FEATURES = 1 << 18
_MOST_FLAT_LABELS = 300
_FEWEST_FEATURES_PER_LABEL = 10
_TEXT_BYTES_PER_FEATURE = 5  # in a small corpus


def _affordable_features(options: RecipeOptions, outputs: int) -> int:
    # Two tables are alive at once: two of counts, or the weights and the scorer's copy. L1 keeps a third.
    return int(size_in_bytes(options.memory) // (4 * (outputs + 2) * (3.25 if options.l1 else 2.25) + 40))


def feature_limit(options: RecipeOptions, outputs: int, rows: float = 0) -> int:
    if options.tree:  # whose largest table is the root's
        affordable = _affordable_features(options, MOST_CHILDREN)
        return max(1, min(options.max_features or max(USUAL_FEATURES, 8 * outputs, int(rows)), affordable))
    return max(1, min(options.max_features or USUAL_FEATURES * min(outputs, 2), _affordable_features(options, outputs)))


def fits_in_memory(options: RecipeOptions, outputs: int, text_bytes: int) -> int:
    """How many flat fits may run at once. Each also has buffers, which are taken to be a 64 MiB share."""
    features = min(feature_limit(options, outputs), 1 + text_bytes // _TEXT_BYTES_PER_FEATURE)
    return max(1, min(_affordable_features(options, outputs) // features, size_in_bytes(options.memory) >> 26))


def is_tree(options: RecipeOptions, labels: int, obstacle: str | None) -> bool:
    """`obstacle` is an option or an input that only a flat model can have."""
    wanted = labels > _MOST_FLAT_LABELS and not obstacle if options.tree is None else options.tree
    if wanted and obstacle:
        raise OptionError(f"a label tree cannot go with {obstacle}")
    features = _affordable_features(options, labels)
    is_starved = features < min(_FEWEST_FEATURES_PER_LABEL * labels, options.max_features or math.inf)
    if not wanted and labels > _MOST_FLAT_LABELS and (is_starved or labels > MAX_FLAT_LABELS):
        cause = obstacle if options.tree is None else "--no-tree, or a flat --init model"
        limit = f"--memory {options.memory} holds only {features:,} of its features"
        if labels > MAX_FLAT_LABELS:
            limit = f"it has at most {MAX_FLAT_LABELS:,}"
        raise OptionError(
            f"{labels:,} labels are too many for a flat model, since {limit}; and a label tree cannot go with {cause}"
        )
    return wanted
