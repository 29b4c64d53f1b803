"""predict."""

import json
import os
from contextlib import ExitStack
from typing import Any

from streamlr.cli import common
from streamlr.cli.common import PATH, command, option, options_from
from streamlr.cli.running import complain
from streamlr.errors import GateError, OptionError, StreamlrError, describe
from streamlr.model.model import load
from streamlr.options import InputOptions, RunOptions
from streamlr.reading.files import paths_of
from streamlr.reading.sources import with_trained_format
from streamlr.scoring.predicting import Prediction
from streamlr.scoring.rendering import OutputOptions
from streamlr.scoring.summary import Gates, Tally, training_metrics
from streamlr.system.kinds import expect_fitting_name
from streamlr.system.outputs import open_output, refuse_overwriting


def _score_to_file(prediction: Prediction, inputs: tuple[str, ...], output: str, tally: Tally) -> list[BaseException]:
    try:
        with open_output(output, outlives_reader=prediction.measures) as file:
            prediction.write(inputs, file, output, tally)
            prediction.enforce_gates(tally, ", ".join(inputs))
    except (BrokenPipeError, OptionError):
        raise
    except (OSError, StreamlrError) as error:
        return [error]
    return []


@command(
    "streamlr predict reviews.model new.txt -o scores.tsv",
    "streamlr predict reviews.model incoming/ --output-dir scored/ --max-unknown-rate 0.5",
)
@common.model_argument
@common.inputs
@option("-o", "--output", type=PATH, metavar="OUT", help="Default: standard output.")
@option("--output-dir", type=PATH, metavar="DIR", help="Score each new or changed file into this folder.")
@option("--rescore", is_flag=True, help="With --output-dir: also redo files scored by another model or other options.")
@option("--summary", type=PATH, metavar="FILE", help="Write the run's figures here as JSON.")
@options_from(OutputOptions, Gates, InputOptions, RunOptions)
@common.moved_index_option
@common.quiet_option
def predict(
    model_path: str,
    inputs: tuple[str, ...],
    output: str | None,
    output_dir: str | None,
    rescore: bool,
    summary: str | None,
    **options: Any,
) -> int:
    """Write a label and its probability for each input record."""
    if output and output_dir:
        raise OptionError("give --output or --output-dir, not both")
    if rescore and not output_dir:
        raise OptionError("--rescore needs --output-dir")
    reading = InputOptions.take(options)
    settings = OutputOptions.take(options), Gates.take(options), RunOptions.take(options)
    read = [model_path, options["vectors"], *(paths_of(inputs) or ())]
    refuse_overwriting([None if output_dir else output or "-", summary], read)
    if summary:
        expect_fitting_name(summary, "the summary, as JSON", ["json", "text"], compresses=False)
    model, tally, files = load(model_path, options["vectors"]), Tally(), []
    reading = with_trained_format(inputs, reading, model.data.layout)
    prediction = Prediction(model, reading, *settings, summarizes=bool(summary))
    if output_dir:
        os.makedirs(output_dir, exist_ok=True)  # first, since the summary may go there
    with ExitStack() as stack:
        summary_file = stack.enter_context(open_output(summary, outlives_reader=True)) if summary else None
        if output_dir is None:
            errors = _score_to_file(prediction, inputs, output or "-", tally)
        else:
            from streamlr.scoring.folder import FolderScorer

            errors = []
            for result in FolderScorer(prediction, model_path, output_dir, rescore).run(inputs):
                errors += [result.error] if result.error else []
                if result.tally and not result.error:
                    tally.add(result.tally)
                if summary and result.status != "unchanged":
                    entry = {"path": result.path, "status": result.status, "error": result.error and str(result.error)}
                    files.append(entry | (result.tally.metrics(model) if result.tally else {}))
        if summary_file:
            metrics: dict[str, Any] = {
                "model": model_path,
                "model_id": model.fingerprint,
                "errors": list(map(describe, errors)),
            }
            metrics |= (
                tally.metrics(model) | {"training": training_metrics(model)} | ({"files": files} if output_dir else {})
            )
            summary_file.write(json.dumps(metrics, indent=2).encode() + b"\n")
    for error in errors:
        complain(error)
    if not summary:  # or else the count is there, and a successful run under cron stays silent
        tally.bad_rows.report()
    if not errors and (output or output_dir):
        common.tell(f"Scored {tally.scored:,} rows into {output or output_dir}.")
    return min((GateError.exit_code if isinstance(error, GateError) else 1 for error in errors), default=0)
