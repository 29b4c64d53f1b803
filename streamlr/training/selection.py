"""Choosing with held-out rows: cross-validation, and the search for better options."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from streamlr.errors import DataError, OptionError
from streamlr.model.model import Model
from streamlr.options import Recipe
from streamlr.reading.labels import Targets
from streamlr.system.progress import progress
from streamlr.training.fitting import fit, held_out_metrics
from streamlr.training.job import HeldOut
from streamlr.training.preparing import prepare
from streamlr.training.splitting import all_rows
from streamlr.training.train import held_out, train_prepared, validation_rows

_MOST_TUNING_ROWS = 50_000


def _headline(metrics: dict[str, Any]) -> dict[str, float]:
    if "rmse" in metrics:
        return {name: metrics[name] for name in ("accuracy", "rmse", "mae")}
    averages = {f"{average}_f1": metrics[average]["f1"] for average in ("macro", "micro")}
    return {"accuracy": metrics["accuracy"], "log_loss": metrics["log_loss"], **averages}


def cross_validate(source: Any, folds: int, repeats: int, options: dict[str, Any]) -> dict[str, Any]:
    results = []
    with prepare(source, options) as prepared, progress("folds", folds * repeats, " folds") as advance:
        job = prepared.job
        for repeat in range(repeats):
            recipe = replace(prepared.recipe, seed=prepared.recipe.seed + repeat)
            rows = all_rows(job.corpus, recipe.seed)
            if rows.expected_texts < max(folds, 3):
                raise DataError(f"{rows.expected_texts:.0f} different texts are too few for {folds} folds")
            for number in range(folds):
                rest, held = rows.hold_out(1 / folds, number)
                model = fit(job, recipe, *validation_rows(prepared, rest))
                measured = held_out_metrics(model, HeldOut(job.corpus, held))
                metrics = _headline(measured)
                results.append({"repeat": repeat + 1, "fold": number + 1, "rows": measured["rows"], **metrics})
                del model
                advance(1)
    summary: dict[str, Any] = {"rows": job.corpus.rows, "folds": folds, "repeats": repeats}
    for name in metrics:
        values = [result[name] for result in results]
        deviation = statistics.stdev(values)
        summary |= {f"{name}_mean": statistics.fmean(values), f"{name}_sd": deviation}
        summary[f"{name}_se"] = deviation / len(values) ** 0.5
    return summary | {"results": results}


class _OutOfTimeError(Exception):
    pass


def _neighbours(best: Model, rows: int) -> Iterator[dict[str, Any]]:
    """Changes of one option each, the likeliest to help first."""
    recipe, rate, epochs = best.data.recipe, best.data.training.learning_rate, len(best.history)
    yield from ({"learning_rate": float(f"{rate * factor:.3g}")} for factor in (0.5, 2))
    yield from ({"epochs": max(1, round(epochs * factor))} for factor in (2, 0.5))
    penalty = recipe.l2 or 0.1 / rows
    yield from ({"l2": float(f"{penalty * factor:.1g}")} for factor in ((3, 0.3) if recipe.l2 else (1, 0.1)))
    if recipe.ngrams:
        yield from (
            {"ngrams": n, "char_ngrams": recipe.char_ngrams}
            for n in (recipe.ngrams + 1, recipe.ngrams - 1)
            if 0 < n < 5
        )
        yield {"char_ngrams": "3-5" if recipe.char_ngrams == "0" else "0"}
        yield {"min_df": 3 - min(2, recipe.min_df)}
        yield {
            "term_value": "log" if recipe.term_value == "presence" else "presence",
            "char_ngrams": recipe.char_ngrams,
        }
        yield {"max_features": 4 * best.scorer.describe()["features"] + 1}
    if best.head.is_exclusive:
        yield {"supervised_weight": not recipe.supervised_weight}
    if best.head.targets is Targets.ONE_LABEL:
        yield {"loss": "hinge" if recipe.loss == "logistic" else "logistic", "learning_rate": None}
    yield {"l1": float(f"{0.03 / rows:.1g}")}


def tune(source: Any, seconds: float, options: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
    """Climb from the defaults one option at a time, then train on all rows. Options that were given stay fixed.

    The budget covers reading and the last fit, though the defaults are always tried and trained.
    """
    deadline, fixed = time.monotonic() + seconds, {name for name, value in options.items() if value is not None}
    with prepare(source, options) as prepared, progress("tuning", None, " trials") as advance:
        job, base = prepared.job, prepared.recipe
        rest, held = validation_rows(prepared, all_rows(job.corpus, base.seed))
        if held is None:
            rest, held = held_out(job.corpus, rest, min(0.2, _MOST_TUNING_ROWS / rest.expected_rows))
        metric = job.head.tuning_metric
        trials: list[dict[str, Any]] = []

        def attempt(recipe: Recipe, reserve: float | None) -> tuple[float, Model, float]:
            def check_clock() -> None:
                # The last fit costs up to two of these, for calibration, on a quarter more rows.
                if (
                    reserve is not None
                    and time.monotonic() + max(reserve, 2.6 * (time.monotonic() - started)) > deadline
                ):
                    raise _OutOfTimeError

            started = time.monotonic()
            check_clock()
            # Only the first trial lets held-out rows choose what the options leave open.
            tried_as = recipe if reserve is None else replace(recipe, calibrate=False)
            model = fit(replace(job, interrupt=check_clock), tried_as, rest)
            value = _headline(held_out_metrics(model, held))[metric]
            trials.append({"options": recipe.changed(), metric: value})
            advance(1)
            return -value if metric == "rmse" else value, model, 2.6 * (time.monotonic() - started)

        best, tried = base, {base}
        score, model, reserve = attempt(base, None)
        settled, moves = model.data.recipe, list(_neighbours(model, round(rest.expected_rows)))
        default_value = best_value = trials[0][metric]
        while moves:
            move = moves.pop(0)
            if (
                next(iter(move)) in fixed
                or (recipe := replace(settled, **{k: v for k, v in move.items() if k not in fixed})) in tried
            ):
                continue
            tried.add(recipe)
            try:
                new_score, model, cost = attempt(recipe, reserve)
            except (_OutOfTimeError, OptionError):  # too slow for the time left, or it diverged
                continue
            # A gain of a row or two is noise, and the defaults have more evidence behind them.
            if new_score > score + abs(score) * max(0.0005, 2.5 / held.subset.expected_rows):
                best = settled = recipe
                score, reserve, best_value = new_score, max(cost, reserve), trials[-1][metric]
                moves = list(_neighbours(model, round(rest.expected_rows)))
        model = train_prepared(replace(prepared, recipe=best))
    summary = {
        "metric": metric,
        "held_out_rows": round(held.subset.expected_rows),
        "default": default_value,
        "best": best_value,
    }
    return model, summary | {"options": best.changed(), "trials": trials}
