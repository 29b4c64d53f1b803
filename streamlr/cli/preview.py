"""preview."""

from typing import Any

from streamlr.api import inspecting
from streamlr.cli import common
from streamlr.cli.common import PATH, command, option
from streamlr.public import for_command_line


@command("streamlr preview dump.csv.gz", "streamlr preview new.jsonl --model reviews.model")
@common.inputs
@option("--model", type=PATH, metavar="MODEL", help="Read the input as this model's commands would.")
@common.json_option
@common.options_for("preview")
def preview(inputs: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show how the input would be read, from its first rows."""
    common.show(for_command_line(inspecting.preview)(inputs, **options), as_json)
