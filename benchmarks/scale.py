"""Memory, time and temporary disk as the input grows: ten times `reviews`, and an endless vocabulary on a pipe."""

import os
import resource
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import measuring
from benchmarks.corpora import Corpora
from benchmarks.measuring import STREAMLR, measure

_PIPED_BYTES = 5 * 10**9


def write_endless(classes: int, size: int) -> None:
    """Rows of 100 six-letter words: a third are new, a few lean to the class, and the rest follow Zipf's law."""
    chance, rows = np.random.default_rng(0), 20_000
    for _ in range(size // (rows * 705)):
        labels, kinds = chance.integers(classes, size=(rows, 1)), chance.random((rows, 100), np.float32)
        numbers = np.exp(chance.random((rows, 100), np.float32) * 11).astype(np.uint32)
        numbers = np.where(kinds < 0.33, chance.integers(1 << 30, size=(rows, 100)), numbers)
        numbers = np.where(kinds > 0.97, 10**5 + 20 * labels + numbers % 20, numbers).astype(np.uint32)
        words = np.full((rows, 100, 7), ord(" "), np.uint8)
        for place in range(6):
            words[:, :, place] = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz012345", np.uint8)[numbers >> 5 * place & 31]
        words[:, -1, -1] = ord("\n")
        heads = np.char.mod("c%03d\t", labels).astype("S5").view(np.uint8)
        sys.stdout.buffer.write(np.hstack([heads, words.reshape(rows, -1)]))


def _limit() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def _row(name: str, command: Sequence[Any], size: int, folder: Any, **settings: Any) -> list[str]:
    """The temporary disk is how far the free space fell."""
    free, done = [shutil.disk_usage(folder).free], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            free.append(shutil.disk_usage(folder).free)

    threading.Thread(target=watch, daemon=True).start()
    seconds, mebibytes = measure([*command, "--temp-dir", folder], **settings)
    done.set()
    row = [
        name,
        f"{size / 1e9:.2f}",
        f"{seconds:.1f}",
        f"{1e9 * seconds / size:.2f}",
        f"{mebibytes:.0f}",
        f"{(free[0] - min(free)) / size:.1f}",
    ]
    print(*row, file=sys.stderr)
    return row


def main() -> None:
    options = measuring.arguments(__doc__).parse_args()
    work, small = options.work, Corpora(options.data, options.work).path("reviews")
    if not (large := work / "reviews10.tsv").exists():
        with open(large, "wb") as file:
            for _ in range(10):
                file.write(small.read_bytes())
        os.sync()
    rows, model = [], work / "scale.model"
    for name, path in (("reviews", small), ("reviews, ten times", large)):
        for job in (["train", path, "--epochs", 4, "-o", model], ["predict", model, path]):
            measuring.warm(job)
            rows.append(_row(f"{job[0]}, {name}", [*STREAMLR, *job], path.stat().st_size, work))
    for classes, size in ((2, _PIPED_BYTES), (1000, _PIPED_BYTES // 50)):
        code = f"from benchmarks.scale import write_endless; write_endless({classes}, {size})"
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as source:
            name = f"train, endless vocabulary, {classes:,} classes, piped"
            rows.append(
                _row(name, [*STREAMLR, "train", "-", "-o", model], size, work, stdin=source.stdout, preexec_fn=_limit)
            )
    heading = ("Job", "Input, GB", "Seconds", "Seconds per GB", "Peak MiB", "Temporary bytes per input byte")
    print(measuring.setting(), measuring.markdown([heading, *rows]), sep="\n\n")


if __name__ == "__main__":
    main()
