"""What a second thread gains in each main job, its serial share, and what that predicts for 16 cores."""

import os
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.corpora import Corpora
from benchmarks.measuring import STREAMLR, measure

_RUNS, _CORES = 5, 16
_MAIN_THREAD_SECONDS = """
import os, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from streamlr.cli.app import app
app.main(sys.argv[1:], standalone_mode=False)
print(time.thread_time())
"""


def _row(name: str, job: list[Any], output: Path) -> list[str]:
    """Work that two cores overlap may still be all one thread's, so that caps the gain as well as Amdahl's law."""
    measuring.warm(job)
    runs = [[measure([*STREAMLR, *job, "--threads", threads]).seconds for threads in (1, 2)] for _ in range(_RUNS)]
    one, two = map(statistics.median, zip(*runs, strict=True))
    measure([sys.executable, "-c", _MAIN_THREAD_SECONDS, *job, "--threads", 2], output)
    by_law, by_main_thread = max(0, 2 * two / one - 1), float(output.read_text()) / one
    gain = 1 / max(by_law + (1 - by_law) / _CORES, by_main_thread)
    return [
        name,
        f"{one:.2f}",
        f"{two:.2f}",
        f"{one / two:.2f}",
        f"{by_law:.0%}",
        f"{by_main_thread:.0%}",
        f"{gain:.1f}",
    ]


def main() -> None:
    options = measuring.arguments(__doc__).parse_args()
    corpora, model, rows = Corpora(options.data, options.work), options.work / "threads.model", []
    for corpus in ("reviews", "short", "topics"):
        path = corpora.path(corpus)
        for job in (["train", path, "--epochs", 4, "-o", model], ["predict", model, path, "-o", os.devnull]):
            rows.append(_row(f"{job[0]}, {corpus}", job, options.work / "output"))
    heading = "Job", "One thread, s", "Two, s", "Gain", "Serial share", "Main thread's share", f"Gain on {_CORES} cores"
    print(measuring.setting(), measuring.markdown([heading, *rows]), sep="\n\n")


if __name__ == "__main__":
    main()
