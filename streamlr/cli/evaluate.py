"""evaluate and compare."""

import os
from contextlib import ExitStack
from typing import Any

import click

from streamlr import options as declared
from streamlr.cli import common
from streamlr.cli.common import PATH, command, option, options_from
from streamlr.display import evaluation as display
from streamlr.errors import OptionError
from streamlr.evaluation import evaluate as evaluating
from streamlr.model.model import load
from streamlr.options import InputOptions, Options, RunOptions, flag
from streamlr.reading.files import paths_of
from streamlr.scoring.summary import enforce
from streamlr.system.extras import require
from streamlr.system.kinds import expect_fitting_name
from streamlr.system.outputs import open_output, refuse_overwriting

_SHARE = click.FloatRange(0, 1)


class _Gates(Options):
    min_accuracy: float | None = declared.option(None, float, "Gate on the accuracy.", "X", (0, 1))
    min_macro_f1: float | None = declared.option(None, float, "Gate on the macro F1.", "X", (0, 1))
    min_roc_auc: float | None = declared.option(None, float, "Gate on the ROC AUC.", "X", (0, 1))
    max_log_loss: float | None = declared.option(None, float, "Gate on the log loss.", "X")
    max_rmse: float | None = declared.option(None, float, "Gate on a rating model's RMSE.", "X")
    max_mae: float | None = declared.option(None, float, "Gate on a rating model's mean absolute error.", "X")


@command(
    "streamlr evaluate reviews.model test.tsv --min-accuracy 0.8",
    "streamlr evaluate reviews.model test.tsv --report report.html",
)
@common.model_argument
@common.inputs
@common.json_option
@option("--report", type=PATH, metavar="FILE.html", help="Also write one page with figures, plots and mistakes.")
@option("--plots", type=PATH, metavar="DIR", help="Also draw the plots into this folder, as PNG files.")
@option("--precision", type=_SHARE, metavar="P", help="Find each label's lowest threshold with this precision.")
@option("--recall", type=_SHARE, metavar="R", help="Find each label's highest threshold with this recall.")
@options_from(_Gates, InputOptions, RunOptions)
@common.moved_index_option
@common.quiet_option
def evaluate(
    model_path: str, inputs: tuple[str, ...], as_json: bool, report: str | None, plots: str | None, **options: Any
) -> None:
    """Measure a model on labelled rows."""
    gates, reading, run = _Gates.take(options), InputOptions.take(options), RunOptions.take(options)
    refuse_overwriting([report], [model_path, *(paths_of(inputs) or ())])
    if report:
        expect_fitting_name(report, "a page of HTML", ["html"], compresses=False)
    model = load(model_path, options["vectors"])
    if unfit := [gate for gate in gates.changed() if gate.partition("_")[2] not in model.head.gated_metrics]:
        raise OptionError(f"{flag(min(unfit))} does not apply to this kind of model ({model.task})")
    if report or plots:
        require("matplotlib", "drawing")
    if plots:
        os.makedirs(plots, exist_ok=True)
    with ExitStack() as stack:
        page = stack.enter_context(open_output(report)) if report else None
        metrics, mistakes = evaluating.evaluate(
            model, inputs, reading, run, options["precision"], options["recall"], bool(page)
        )
        if page:
            from streamlr.display.report import report_page

            page.write(report_page(model, os.path.basename(model_path), inputs, metrics, mistakes))
    if plots:
        from streamlr.display.plots import evaluation_plots, save

        for name, figure in evaluation_plots(metrics, model.history).items():
            with open_output(path := os.path.join(plots, f"{name}.png")) as file:
                save(figure, file, path)
    for entry in metrics.get("classes", {}).values():
        entry.pop("curve", None)
    try:
        common.show(metrics, as_json, display.evaluation)
    finally:  # a reader that has gone must not save the model from its gates
        enforce(gates, metrics | {"macro_f1": metrics.get("macro", {}).get("f1")}, model_path)


@command("streamlr compare reviews.model tuned.model --on test.tsv")
@click.argument("models", nargs=-1, required=True, type=PATH, metavar="MODEL MODEL...")
@option(
    "--on", "inputs", required=True, multiple=True, type=PATH, metavar="INPUT", help="The labelled rows to test on."
)
@option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed of the resampling. Default: 0.")
@common.json_option
@options_from(InputOptions, RunOptions, without=("temp_dir", "scheduler", "worker_wait"))
@common.quiet_option
def compare(models: tuple[str, ...], inputs: tuple[str, ...], seed: int, as_json: bool, **options: Any) -> None:
    """Test whether one model is really better than another."""
    from streamlr.evaluation import comparing

    if len(models) < 2:
        raise OptionError("give at least two models")
    reading, run = InputOptions.take(options), RunOptions.take(options)
    common.show(
        comparing.compare([(path, load(path)) for path in models], inputs, reading, run, seed),
        as_json,
        display.comparison,
    )
