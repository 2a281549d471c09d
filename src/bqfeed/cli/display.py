"""A run's results and progress, for a person at a terminal."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

from bqfeed.report import Observer, Problem, StepResult
from bqfeed.spec.quantities import spell_size


def printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def result_line(result: StepResult, least_seconds: float = 0.1) -> str:
    facts = [
        counted(result.rows, "row") if result.rows is not None else "",
        counted(result.files, "file") if result.files else "",
        spell_size(result.bytes) if result.bytes is not None else "",
        f"{result.rejected:,} rejected (see {result.target}_rejects)" if result.rejected else "",
        *(f"{name}={value}" for name, value in result.values.items()),
        f"{result.seconds:.{1 if result.seconds >= 0.1 else 3}f} s"
        * (result.seconds >= least_seconds),
        f"{spell_size(result.billed)} billed" if result.billed and result.seconds else "",
    ]
    what = f"{result.feed}: {result.step} {result.target}".strip()
    return printable(f"{result.outcome:<10} {what}  {', '.join(filter(None, facts))}".rstrip())


def reason_line(result: StepResult, indent: str) -> str:
    return f"\n{indent}{printable(result.reason)}" if result.reason else ""


def problem_lines(problems: Sequence[Problem], most: int | None = 20) -> str:
    lines = [printable(str(problem)) for problem in problems[:most]]
    if len(problems) > len(lines):
        lines.append(f"And {len(problems) - len(lines):,} more. See `bqfeed status`.")
    return "\n".join(lines)


def _say(text: str, stream: TextIO) -> None:
    with suppress(OSError):  # a closed pipe or a full log is no reason to leave work undone
        print(text, file=stream, flush=True)


class Terminal(Observer):
    def __init__(self, *, is_quiet: bool) -> None:
        self._is_quiet = is_quiet

    def result(self, result: StepResult) -> None:
        if not self._is_quiet:
            _say(result_line(result) + reason_line(result, "  "), sys.stdout)
        if result.problems:
            _say(problem_lines(result.problems), sys.stderr)
        if result.rejected and (self._is_quiet or not sys.stdout.isatty()):
            self.notice(f"{counted(result.rejected, 'bad row')} went to {result.target}_rejects.")

    def notice(self, text: str) -> None:
        _say(printable(text), sys.stderr)

    @contextmanager
    def progress(
        self, label: str, total: int | None, done: Callable[[], float], unit: str = "B"
    ) -> Iterator[bool]:
        if not sys.stderr.isatty():
            yield False
            return
        import threading

        ended = threading.Event()

        def draw() -> None:
            if ended.wait(0.5):
                return
            from tqdm import tqdm

            with tqdm(
                desc=printable(label), total=total, unit=unit, unit_scale=unit == "B", leave=False
            ) as bar:
                while not ended.wait(0.1):
                    with suppress(Exception):  # the work may be between two connections
                        bar.update(int(done()) - bar.n)

        drawer = threading.Thread(target=draw, daemon=True)
        drawer.start()
        try:
            yield True
        finally:
            ended.set()
            drawer.join()
