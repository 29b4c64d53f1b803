"""preview."""

from typing import Any

from streamlr.api import preview as previewed
from streamlr.cli import common
from streamlr.cli.common import PATH, command, option, options_from
from streamlr.options import InputOptions
from streamlr.system.terminal import printable, shortened, table

_FORMAT_FACTS = ("format", "encoding", "delimiter", "quotes", "escape", "label_separator")


def _as_text(result: dict[str, Any]) -> str:
    if not result["rows"]:
        return "There are no rows."
    facts = [(name.replace("_", " "), str(result[name])) for name in _FORMAT_FACTS if result.get(name)]
    if "delimiter" in result:
        facts.append(("header", "yes" if result["header"] else "no"))
    facts.append(("columns", shortened(", ".join(result["columns"]), 200)))
    facts.append(("reads", result["description"]))
    rows = [
        (
            row["place"],
            ", ".join(row["labels"]),
            f"BAD ROW: {row['problem']}" if row["problem"] else shortened(row["text"], 70),
        )
        for row in result["rows"]
    ]
    blocks = [table(list(facts)), table([("place", "labels", "text"), *rows])]
    if result["label_problem"]:
        blocks.append("For training: " + "\n".join(map(printable, result["label_problem"].split("\n"))))
    return "\n\n".join(blocks)


@command("streamlr preview dump.csv.gz", "streamlr preview new.jsonl --model reviews.model")
@common.inputs
@option("--model", type=PATH, metavar="MODEL", help="Read the input as this model's commands would.")
@option("--multi-label", is_flag=True, default=None, help="Split the labels as for a multi-label model.")
@common.json_option
@options_from(InputOptions)
def preview(inputs: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show how the input would be read, from its first rows."""
    common.show(previewed(inputs, **options), as_json, _as_text)
