"""One line of JSON for each entry, which Cloud Logging takes apart into fields."""

import sys
from contextvars import ContextVar

import msgspec

from bqfeed.errors import Error, TransientError
from bqfeed.report import Observer, StepResult

_TRACE: ContextVar[str] = ContextVar("trace", default="")
_FIELDS = ("feed", "step", "outcome", "target", "values", "files", "rows", "rejected", "seconds")
_MOST_PROBLEMS = 10


def trace(project: str, header: str) -> None:
    """Have this request's entries shown under it."""
    id = header.partition("/")[0]
    _TRACE.set(f"projects/{project}/traces/{id}" if id else "")


class Log(Observer):
    def write(self, severity: str, message: str, **fields: object) -> None:
        entry = {"severity": severity, "message": message, **fields}
        if request := _TRACE.get():
            entry["logging.googleapis.com/trace"] = request
        sys.stdout.write(msgspec.json.encode(entry).decode() + "\n")
        sys.stdout.flush()

    def error(self, error: Error, **fields: object) -> None:
        self.write(
            "WARNING" if isinstance(error, TransientError) else "ERROR", str(error), **fields
        )

    def notice(self, text: str) -> None:
        self.write("NOTICE", text)

    def alarm(self, text: str) -> None:
        self.write("ERROR", text)

    def result(self, result: StepResult) -> None:
        is_trouble = result.outcome in ("held", "failed")
        severity = "WARNING" if result.transient else "ERROR" if is_trouble else "INFO"
        problems = result.problems[:_MOST_PROBLEMS]
        headline = f"{result.feed}, {result.step}: {result.outcome} {result.target}".strip()
        fields = {name: getattr(result, name) for name in _FIELDS}
        self.write(
            severity, "\n".join([headline, *map(str, problems)]), **fields, problems=problems
        )
