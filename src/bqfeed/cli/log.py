"""The daemon's lines on the terminal: results on stdout, and all else on stderr."""

import sys
import threading
import time

import msgspec

from bqfeed.cli.display import printable, reason_line, result_line
from bqfeed.report import Observer, StepResult


class Log(Observer):
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._lock = threading.Lock()

    def result(self, result: StepResult) -> None:
        line = (
            msgspec.json.encode(result).decode()
            if self._as_json
            else _timed(result_line(result) + reason_line(result, "  "))
        )
        with self._lock:
            print(line, flush=True)
        for problem in result.problems:
            self.notice(str(problem))

    def notice(self, text: str) -> None:
        with self._lock:
            print(_timed(printable(text)), file=sys.stderr, flush=True)


def _timed(text: str) -> str:
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}"
