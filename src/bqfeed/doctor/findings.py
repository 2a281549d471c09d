"""How one examination ended."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from bqfeed.errors import Error


class Diagnosis(Struct, frozen=True):
    subject: str
    # It is unknown if the question itself failed.
    state: Literal["ok", "problem", "unknown"]
    detail: str = ""
    remedy: str = ""


# What is wrong and its remedy, or nothing.
Complaint = tuple[str, str] | None


def diagnose(subject: str, examine: Callable[[], Complaint]) -> Diagnosis:
    try:
        complaint = examine()
    except Error as error:
        return Diagnosis(subject, "unknown", error.message, error.hint)
    return Diagnosis(subject, "problem", *complaint) if complaint else Diagnosis(subject, "ok")
