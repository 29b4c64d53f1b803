"""Against a real Dask scheduler and two worker processes on loopback."""

import gzip
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import streamlr
from tests.support import (
    ROWS,
    STREAMLR,
    accuracy,
    cli,
    cli_json,
    expect_the_same_model_after_a_kill,
    topic_rows,
    tsv,
    write,
)


class Dask:
    def __init__(self, folder, stack):
        self._folder, self._stack, card = folder, stack, folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", card, "--dashboard-address", "127.0.0.1:0")
        for _ in range(1200):
            if card.exists() and card.read_text().rstrip().endswith("}"):
                break
            time.sleep(0.05)
        self.address = json.loads(card.read_text())["address"]
        self.workers = [self.start_worker() for _ in range(2)]

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        process = self._stack.enter_context(subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL))
        self._stack.callback(process.kill)
        return process

    def start_worker(self):
        return self._start(
            "worker", self.address, "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0"
        )


@pytest.fixture(scope="session")
def dask(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack)


def test_results_equal_a_local_run(dask, model_path, glove):
    write("in/a.tsv", "\ufeffTitle\n\n" + tsv([("label", "text"), *ROWS * 60]).replace("\n", "\r\n"))
    write("in/b.jsonl.gz", gzip.compress("".join(json.dumps({"label": y, "text": x}) + "\n" for y, x in ROWS).encode()))
    for command, name in (
        (("predict", model_path, "in"), "out.csv"),
        (("featurize", "in", "--vectors", glove), "out.npy"),
    ):
        cli(*command, "-o", name)
        assert cli(*command, "-o", "far." + name, "--scheduler", dask.address).err == ""
        assert Path("far." + name).read_bytes() == Path(name).read_bytes()
    near, far = (cli_json("evaluate", model_path, "in", *where) for where in ((), ("--scheduler", dask.address)))
    assert far["classes"] == near["classes"] and far["log_loss"] == pytest.approx(near["log_loss"])
    assert not list(Path().glob(".streamlr*"))


def test_an_error_in_a_late_piece_has_its_true_line(dask, model_path):
    path = write("a.tsv", tsv(ROWS * 60) + "broken\n")
    assert (
        f"a.tsv:{len(ROWS) * 60 + 1}: " in cli("predict", model_path, path, "--scheduler", dask.address, status=1).err
    )


@pytest.mark.parametrize("options", [{"shards": 2}, {"shards": 32}, {"l1": 1e-5, "l2": 1e-5, "valid_share": 0.1}])
def test_sorted_rows_train_as_well_as_on_one_machine(dask, options):
    path, test = write("rows.tsv", sorted(topic_rows(30_000, signal=0.15))), topic_rows(10_000, seed=1, signal=0.15)
    near, far = (streamlr.train(path, char_ngrams=0, scheduler=where, **options) for where in (None, dask.address))
    assert accuracy(far, test) > accuracy(near, test) - 0.01 and far.parts.spellings
    assert far.parts.nonzero_weights() < 2 * near.parts.nonzero_weights()


@pytest.mark.parametrize("command", ["train", "predict"])
def test_a_killed_worker_changes_nothing(dask, model_path, command):
    arguments = [
        command,
        *[model_path] * (command == "predict"),
        write("rows.tsv", ROWS * 300),
        "--scheduler",
        dask.address,
    ]
    cli(*arguments, "-o", "calm")
    with subprocess.Popen([*STREAMLR, *arguments, "-o", "disturbed"]) as run:
        while sum(len(files) for _, _, files in os.walk(".")) < 7:  # until tasks are leaving results
            assert run.poll() is None
            time.sleep(0.001)
        dask.workers.pop(0).kill()
        dask.workers.append(dask.start_worker())
    assert run.returncode == 0 and Path("disturbed").read_bytes() == Path("calm").read_bytes()


def test_a_killed_client_resumes_to_the_same_model(dask):
    options = "--epochs", "12", "--shards", "2", "--no-calibrate", "--scheduler", dask.address
    expect_the_same_model_after_a_kill("train", write("rows.tsv", ROWS), *options)
