"""Memory, time and temporary disk as the input grows: ten times `reviews`, and an endless vocabulary on a pipe."""

import os
import resource
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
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


def _repeated(corpora: Corpora) -> Iterator[list[str]]:
    work, small = corpora.work, corpora.path("reviews")
    if not (large := work / "reviews10.tsv").exists():
        with open(large, "wb") as file:
            file.writelines([small.read_bytes()] * 10)
        os.sync()
    for name, path in (("reviews", small), ("reviews ten times", large)):
        for job in (
            ["train", path, "--epochs", 4, "-o", work / "scale.model"],
            ["predict", work / "scale.model", path],
        ):
            measuring.warm(job)
            yield _row(f"{job[0]}, {name}", [*STREAMLR, *job], path.stat().st_size, work)


def _endless(corpora: Corpora) -> Iterator[list[str]]:
    for classes, size in ((1000, _PIPED_BYTES // 100), (2, _PIPED_BYTES)):
        code = f"from benchmarks.scale import write_endless; write_endless({classes}, {size})"
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as source:
            name, command = f"train, endless, {classes:,} classes", [*STREAMLR, "train", "-", "-o", os.devnull]
            yield _row(name, command, size, corpora.work, stdin=source.stdout, preexec_fn=_limit)


def main() -> None:
    parts, parser = {"repeated": _repeated, "endless": _endless}, measuring.arguments(__doc__)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    corpora = Corpora(options.data, options.work)
    rows = [row for name, part in parts.items() if options.only in (None, name) for row in part(corpora)]
    heading = ("Job", "Input, GB", "Seconds", "Seconds per GB", "Peak MiB", "Temporary bytes per input byte")
    print(measuring.setting(), measuring.markdown([heading, *rows]), sep="\n\n")


if __name__ == "__main__":
    main()
