"""train, cv and tune."""

import time
from typing import Any

import click

from streamlr.cli import common
from streamlr.cli.common import PATH, command, option, options_from
from streamlr.display import training as display
from streamlr.options import InputOptions, Recipe, RunOptions, SourceOptions, TrainOptions, as_arguments
from streamlr.reading.files import paths_of
from streamlr.system.kinds import expect_replaceable
from streamlr.system.outputs import open_output, refuse_overwriting
from streamlr.training.train import remove_checkpoint, train_with_labels

_ALL = (SourceOptions, TrainOptions, Recipe, InputOptions, RunOptions)
_output_option = option("-o", "--output", required=True, type=PATH, metavar="MODEL", help="Where to save the model.")


def _check_paths(inputs: tuple[str, ...], output: str, options: dict[str, Any]) -> None:
    # The --init model may be the output: it is read whole first, and replaced only on success.
    read = [*(paths_of(inputs) or ()), *(paths_of(options["valid"]) or ()), options["vectors"]]
    refuse_overwriting([output, options.get("checkpoint")], read)
    if options.get("checkpoint"):
        expect_replaceable(options["checkpoint"], "checkpoint")


@command(
    "streamlr train reviews.tsv -o reviews.model",
    "streamlr train dump.csv.gz --label-map 1-2=bad,3=,4-5=good -o m.model",
)
@common.inputs
@_output_option
@options_from(*_ALL)
@common.quiet_option
def train(inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """Train a model on labelled rows."""
    started = time.monotonic()
    _check_paths(inputs, output, options)
    with open_output(output, "model") as file:
        model = train_with_labels(inputs, options)
        model.data.write(file)
    remove_checkpoint(options)
    common.tell(
        f"{display.training_summary(model.describe())}\nSaved {output} after {time.monotonic() - started:.1f} s."
    )


@command("streamlr cv reviews.tsv --folds 10")
@common.inputs
@option("--folds", type=click.IntRange(2), default=5, metavar="K", help="Number of folds. Default: 5.")
@option("--repeats", type=click.IntRange(1), default=1, metavar="R", help="Repeat with other seeds. Default: 1.")
@common.json_option
@options_from(*_ALL, without=("valid", "min_accuracy", "checkpoint", "shards", "scheduler", "worker_wait"))
@common.quiet_option
def cv(inputs: tuple[str, ...], folds: int, repeats: int, as_json: bool, **options: Any) -> None:
    """Estimate accuracy by K-fold cross-validation."""
    from streamlr.training.selection import cross_validate

    common.show(cross_validate(inputs, folds, repeats, options), as_json, display.cross_validation)


@command("streamlr tune reviews.tsv -o tuned.model --time 10")
@common.inputs
@_output_option
@option("--time", "seconds", type=click.FloatRange(0), default=60, metavar="SECONDS", help="The budget. Default: 60.")
@common.json_option
@options_from(*_ALL, without=("init", "checkpoint", "shards", "scheduler", "worker_wait"))
@common.quiet_option
def tune(inputs: tuple[str, ...], output: str, seconds: float, as_json: bool, **options: Any) -> None:
    """Search for better options, and save the best model. Options that you give stay fixed."""
    from streamlr.training import selection

    _check_paths(inputs, output, options)
    with open_output(output, "model") as file:
        model, result = selection.tune(inputs, seconds, options)
        model.data.write(file)
    result["command"] = common.shell_line("train", *inputs, "-o", output, *as_arguments(options | result["options"]))
    common.show(result, as_json, display.tuning)
