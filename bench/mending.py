"""mending.py [--runs N]: `undo`, `redo` and `erase`, each beside the load of the same file.

Times are of whole processes, each from the same state, and medians. Row counts are checked.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from compare import BQFEED, timed
from wide import MERGE, ROWS, define, preload, write

import bqfeed

LAST = "in/last.csv"


def appended(folder: Path) -> tuple[int, int]:
    """Returns the table's rows without the last file, and with it."""
    define(folder)
    for number in range(1000):
        name = f"{number}.csv" if number else "last.csv"
        write(
            folder,
            name,
            f"SELECT * REPLACE (id + {number * 1000} AS id) FROM ({ROWS.format(1000)})",
        )
    return 999_000, 1_000_000


def keyed(folder: Path, mode: str) -> tuple[int, int]:
    """Twenty files of 100,000 keys each, and then 10,000 changes to the first one's."""
    define(folder, mode=mode, **MERGE)
    for number in range(20):
        rows = ROWS.format(100_000)
        write(
            folder,
            f"{number}.csv",
            f"SELECT * REPLACE (id + {number * 100_000} AS id) FROM ({rows})",
        )
    write(folder, "last.csv", f"SELECT * REPLACE (50 AS quantity) FROM ({ROWS.format(10_000)})")
    return 2_000_000, 2_000_000 + 10_000 * (mode == "history")


def measure(folder: Path, command: list[str], rows: int, runs: int) -> str:
    """The state is left as the command made it."""
    state, before, samples = folder / ".bqfeed", folder / ".before", []
    shutil.rmtree(before, ignore_errors=True)
    shutil.copytree(state, before)
    for _ in range(runs):
        shutil.rmtree(state)
        shutil.copytree(before, state)
        samples.append(timed(BQFEED, *command, cwd=folder))
    ((found,),) = bqfeed.Project(folder).query("SELECT COUNT(*) FROM t")
    if found != rows:
        sys.exit(f"wrong result of {command[0]}: {found} rows, expected {rows}")
    seconds, mib = map(statistics.median, zip(*samples, strict=True))
    return f"{seconds:7.2f} s {mib:4.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    print(f"{'':8}", *(f"{title:>18}" for title in ("load", "redo", "undo", "erase")))
    for mode in ("append", "merge", "history"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            without, whole = appended(folder) if mode == "append" else keyed(folder, mode)
            (folder / LAST).rename(folder / "last")
            preload(folder)
            (folder / "last").rename(folder / LAST)
            commands = (
                (["run"], whole),
                (["redo", LAST, "--yes"], whole),
                (["undo", LAST, "--yes"], without),
                (["erase", "t", "--where", "id = 50000", "--yes"], without - 1),
            )
            print(f"{mode:8}", *(measure(folder, *each, runs) for each in commands), flush=True)


if __name__ == "__main__":
    main()
