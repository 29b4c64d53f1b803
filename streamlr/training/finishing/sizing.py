"""Keeping a model's file within --max-size, by measuring what would be written."""

from bisect import bisect_left

import numpy as np

from streamlr.errors import OptionError
from streamlr.heads.thresholds import Thresholds
from streamlr.model.data import ModelData
from streamlr.model.scorers.ngrams import NgramScorer
from streamlr.option_values import size_in_bytes
from streamlr.training.fit import Fit

SPELLINGS_SHARE = 0.05  # of the size


def _size_at(fit: Fit, data: ModelData, cutoff: float) -> tuple[ModelData, int]:
    whole = data.scorer
    assert isinstance(whole, NgramScorer)
    store = fit.store(cutoff)
    is_kept = store.table.find(np.fromiter(whole.spellings, np.uint32)) > 0
    spellings = {key: words for (key, words), stays in zip(whole.spellings.items(), is_kept, strict=True) if stays}
    small = data._replace(scorer=fit.scorer(store, whole.dense, spellings))
    return small, small.size()


def cutoff_for_size(fit: Fit, data: ModelData, least: float | None) -> float | None:
    """The lowest cutoff from `least` on at which the model fits, or else the highest there is."""
    size = size_in_bytes(data.recipe.max_size or "")
    cutoffs = [cutoff for cutoff in fit.cutoffs() if least is None or cutoff > least]
    if data.size() <= size or not cutoffs:
        return least
    return cutoffs[bisect_left(cutoffs[:-1], True, key=lambda cutoff: _size_at(fit, data, cutoff)[1] <= size)]


def within_size(fit: Fit, data: ModelData, least: float | None) -> ModelData:
    """`data` is the model at the cutoff `least`."""
    size = size_in_bytes(data.recipe.max_size or "")
    if data.size() <= size:
        return data
    small, needed = _size_at(fit, data, cutoff_for_size(fit, data, least) or 0)
    if needed > size or (len(fit.keys) and not small.scorer.describe()["features"]):
        raise OptionError(
            f"--max-size {data.recipe.max_size} leaves no room for weights; the rest takes about {needed:,} bytes"
        )
    return small


def with_longest_facts(data: ModelData, has_thresholds: bool) -> ModelData:
    """An uncalibrated model, with numbers as long to write as those that calibration will give it."""
    head, labels = data.head, len(data.head.labels)
    head = head.with_calibration(head.calibration.changed(1 / 3, -1 / 3))
    if has_thresholds:
        head = head.with_thresholds(Thresholds(head.labels, 1 / 3))
    return data._replace(head=head, training=data.training._replace(predicted_shares=[0.1234567] * labels))
