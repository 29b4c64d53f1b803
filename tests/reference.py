"""Write docs/reference.md from the program: python -m tests.reference."""

from collections import defaultdict

import click

from streamlr.cli.app import app
from tests.support import ROOT


def commands():
    return {name: app.get_command(None, name) for name in app.list_commands(None)}


def _table(options, context):
    rows = (option.get_help_record(context) for option in options)
    lines = [f"| `{name.replace('|', chr(92) + '|')}` | {text} |" for name, text in rows]
    return ["| Option | Meaning |", "| --- | --- |", *lines, ""] if lines else []


def reference():
    context, users, options = click.Context(app), defaultdict(list), {}
    for name, command in commands().items():
        for option in command.params:
            if isinstance(option, click.Option):
                users[option.get_help_record(context)].append(name)
                options[option.get_help_record(context)] = option
    lines = [
        "# Command reference",
        "",
        "`python -m tests.reference` writes this page from the program. Every option can also come from the",
        "environment: `--temp-dir` as `STREAMLR_TEMP_DIR`. In Python, an option has its name with underscores.",
        "",
    ]
    for name, command in commands().items():
        usage = " ".join(["streamlr", name, *command.collect_usage_pieces(context)])
        lines += [f"## {name}", "", f"`{usage}`", "", command.help, ""]
        lines += _table([options[key] for key in users if users[key] == [name]], context)
    for group in dict.fromkeys(tuple(names) for names in users.values() if len(names) > 1):
        lines += [f"## Options of {', '.join(group)}", ""]
        lines += _table([options[key] for key in users if tuple(users[key]) == group], context)
    return "\n".join(lines)


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(reference())
