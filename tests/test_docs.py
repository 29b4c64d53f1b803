"""The docs, the help and the layout stay in step with the program."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from tests import examples, fasttext_models
from tests.reference import commands, keywords, reference
from tests.support import ROOT, ROWS, TEST_ROWS, TEXTS, cli, write

NEEDS_MORE = r"pip |^dask |--scheduler|glove\.\d|benchmarks|pytest|\.ci/|_COMPLETE|setup\.py"
NEEDS_MORE += "" if find_spec("sentence_transformers") else "|--encoder"


@pytest.fixture
def shell(tmp_path):
    """Runs commands among the demo's files and the others that the docs name."""
    cli("demo", ".")
    stars = pd.DataFrame(
        {"id": number, "title": "Dinner", "body": text, "stars": 1 + 4 * (label == "positive")}
        for number, (label, text) in enumerate(ROWS)
    )
    write("dump.csv.gz", gzip.compress(stars.to_csv(index=False).encode()))
    write("new.txt", "\n".join(TEXTS))
    write("new.jsonl", "".join(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(TEXTS)))
    write("tags.tsv", [(label + ",soup" * ("soup" in text), text) for label, text in ROWS])
    for name in ("incoming/monday.tsv", "labelled/all.tsv", "more.tsv"):
        write(name, ROWS)
    for name in ("train", "val", "test"):
        write(f"course/{name}.tsv", [(int(label == "positive"), text.lower()) for label, text in TEST_ROWS])
    fasttext_models.make("quality.bin", labels=2)
    cli("train", "reviews.tsv", "--epochs", 1, "-o", "tuned.model")
    shutil.copy("tuned.model", "teacher.model")
    for name, module in (("streamlr", "-m streamlr"), ("python", "")):
        os.chmod(write(tmp_path / "bin" / name, f'#!/bin/sh\nexec "{sys.executable}" {module} "$@"\n'), 0o755)

    def run(script):
        environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
        done = subprocess.run(["sh", "-e", "-c", script], capture_output=True, text=True, env=environment, check=False)
        assert done.returncode == 0, f"{script}\n{done.stderr}"

    return run


@pytest.mark.parametrize("page", examples.PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_names_only_what_exists(shell, page):
    text = page.read_text()
    for language, block in re.findall(r"```(sh|python|crontab)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            shell("python " + write("example.py", block))
        elif language == "crontab":
            shell("\n".join(line.split(" && ")[-1].replace(".venv/bin/", "") for line in block.splitlines()))
        else:
            shell("\n".join(line for line in block.replace("\\\n", "").splitlines() if not re.search(NEEDS_MORE, line)))
    known = {
        name
        for command in commands().values()
        for option in command.params
        for name in option.opts + option.secondary_opts
    }
    for line in (
        re.findall(r"^streamlr .*|`--[a-z][^`]*`", text, re.MULTILINE)
        if page.stem not in ("textbook", "benchmarks")
        else ()
    ):
        assert set(re.findall(r"--[a-z][\w-]*", line)) <= known | {"--help"}, line
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = page.parent / (link or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}, anchor


@pytest.mark.parametrize("page", examples.WITH_OUTPUT, ids=lambda page: page.name)
def test_commands_print_what_their_page_shows(page):
    shown = page.read_text()
    texts = [re.sub(r"after [\d.]+ s", "", text) for text in (shown, examples.with_fresh_output(shown))]
    words, numbers = ([re.findall(kind, text) for text in texts] for kind in (r"[a-z]+", r"\d+(?:\.\d+)?"))
    assert words[0] == words[1], "run python -m tests.examples"
    assert list(map(float, numbers[0])) == pytest.approx(list(map(float, numbers[1])), abs=0.002, rel=0.002)


def test_every_command_has_examples_that_run(shell):
    for command in commands().values():
        script = command.epilog.partition("Example:")[2]
        assert f"streamlr {command.name}" in script
        shell(script)


def test_a_long_help_starts_with_few_options():
    for command in commands().values():
        first = cli(command.name, "--help").out.partition("\nOptions:\n")[2].partition("\n\n")[0]
        assert 0 < len(re.findall(r"^  -", first, re.MULTILINE)) <= 18


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "run python -m tests.reference"
    assert (ROOT / "streamlr/keywords.py").read_text() == keywords(), "run python -m tests.reference"


def test_shell_completion():
    words = {"_STREAMLR_COMPLETE": "bash_complete", "COMP_WORDS": "streamlr train --epo", "COMP_CWORD": "2"}
    assert cli(env=os.environ | words).out.split() == ["plain,--epochs"]


def test_the_demo_says_what_it_is_and_spares_other_files():
    assert "made-up" in cli("demo").out and os.listdir() == []
    write("mine/test.tsv", "precious")
    assert "exists" in cli("demo", "mine", status=1).err and Path("mine/test.tsv").read_text() == "precious"
