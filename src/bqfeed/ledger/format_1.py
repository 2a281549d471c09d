"""Rows of the first format, which stay in the table, as the facts that they stand for."""

from typing import Any

import msgspec

from bqfeed.ledger.records import Answer, Facts, Holding, Installed, LoadedFile, Memory

_STEPS = ("fetch to ", "export to ", "query into ", "script on ")
_KINDS = ("note", "table", "slot", "set")


class Appended(Facts, frozen=True, kw_only=True):
    """Under a step's key and `values:`: the rows of an appending query."""

    kind = "note"

    identity: str = ""
    label: str = ""


def is_format_1(kind: str, target: str, outcome: str) -> bool:
    """The record of a file that is not held is the same in both formats."""
    return kind in _KINDS or (kind == "file" and (outcome == "held" or target.startswith(_STEPS)))


def facts_of(kind: str, target: str, item: str, detail: str) -> Facts:
    stored: dict[str, Any] = msgspec.json.decode(detail)
    if kind == "note":
        notes: dict[str, type[Facts]] = {
            "memory": Memory,
            "latest": Holding,
            "values": Appended,
            "functions": Installed,
        }
        return msgspec.convert(stored | stored.get("note", {}), notes[item.partition(":")[0]])
    if target.startswith(_STEPS):
        return msgspec.convert(stored, Answer)
    doubt = {"is_doubtful": True} if stored.get("context") == "undecided" else {}
    return msgspec.convert(stored | doubt, LoadedFile)
