"""One answer of an API. Its records are kept as they were written, so that no number changes."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from bqfeed.errors import Error
from bqfeed.remedies import Hint, adding

T = TypeVar("T")
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
# Keys, in lower case and letters only, by which APIs say that there is another page.
_SIGN_OF_MORE = re.compile(
    r"(odata)?next(page)?(link|url|uri|token|cursor|offset|recordsurl)?|has(more|nextpage)(results)?"
)
_DEEPEST = 3
_ENDING_BYTES = 4096


class Page:
    def __init__(self, body: bytes, shown: str) -> None:
        self._body, self._shown = body.removeprefix(b"\xef\xbb\xbf").lstrip(), shown

    @cached_property
    def _top(self) -> dict[str, Raw] | None:
        """None for a bare list."""
        return self._decoded(_members) if self._body.startswith(b"{") else None

    def _decoded(self, decode: Callable[[bytes], T]) -> T:
        try:
            return decode(self._body)
        except (msgspec.DecodeError, RecursionError):
            hint = "To save a file as it is, give `to` its name, and no `records` or `pages`."
            raise Error(
                f"{self._shown} did not answer with one whole JSON document.", hint=hint
            ) from None

    def __len__(self) -> int:
        return len(self._body)

    def records(self, path: str) -> list[Any]:
        """Each is like bytes, and has no line break."""
        if self._top is None:
            records = self._decoded(_items)
            if path:
                raise Error(f"{self._shown} answers with a bare list.", hint="Remove `records`.")
        elif (found := self._at(path)) is None or not _starts(found, b"[") or self._complaint:
            raise self._no_records(path)
        else:
            records = _items(found)
        # Inside a string, a line break is always escaped.
        if self._body.find(b"\n", 0, -1) >= 0 or b"\r" in self._body:
            return [msgspec.json.format(record, indent=-1) for record in records]
        return records

    def value(self, path: str) -> str:
        """Empty if there is none."""
        found = self._at(path)
        value = None if found is None else msgspec.json.decode(found)
        if isinstance(value, dict | list) and value:
            raise Error(f"{path} is not one value in the answer of {self._shown}.")
        return str(value) if value or (value == 0 and value is not False) else ""

    def has(self, path: str) -> bool:
        return self._at(path) is not None

    def doubt_of_more(self) -> Error | None:
        """If it says that another page follows."""
        signs = {
            path: value
            for path, raw in _leaves(self._top or {})
            if any(
                _SIGN_OF_MORE.fullmatch(re.sub("[^a-z]", "", key))
                for key in path.lower().split(".")
            )
            if len(raw) < 4096 and (value := msgspec.json.decode(raw))
        }
        if not signs:
            return None
        links = [p for p, value in signs.items() if re.match(r"https?://|/|\?", str(value))]
        hint: Hint = [
            adding("To fetch them all", pages={"next": links[0]})
            if links
            else "Give `pages`, with the parameter that the API's manual names.",
            adding("If the first is all that you want", pages={"most": 1}),
        ]
        sign = next(iter(links or signs))
        return Error(f'{self._shown} has more pages, as its "{sign}" says.', hint=hint)

    @property
    def _complaint(self) -> str:
        for key in ("error", "errors"):
            if (raw := self._at(key)) is not None and msgspec.json.decode(raw):
                return bytes(raw).decode(errors="replace")
        return ""

    def _no_records(self, path: str) -> Error:
        if self._complaint:
            # Masked first, since a secret that is cut in two would not be found.
            words = " ".join(Error(self._complaint).message.split())[:200]
            return Error(f"{self._shown} answered with an error: {words}")
        lists = [own for own, raw in _leaves(self._top or {}) if _starts(raw, b"[")]
        fault = f'no list at "{path}"' if path else "no bare list"
        hint = [adding(f'If the records are in "{own}"', records=own) for own in lists[:3]]
        return Error(f"The answer of {self._shown} has {fault}.", hint=hint)

    def _at(self, path: str) -> Raw | None:
        """A key may have dots of its own, as @odata.nextLink has."""
        members = self._ending(path.partition(".")[0]) or self._top or {}
        while path not in members:
            key = next((key for key in members if path.startswith(f"{key}.")), None)
            if key is None or not _starts(members[key], b"{"):
                return None
            members, path = _members(members[key]), path[len(key) + 1 :]
        return members[path]

    def _ending(self, key: str) -> dict[str, Raw]:
        """The members from this key on, if they are short. So a token that follows the records is
        had before they are read. Only the outermost object ends where the document does."""
        _, found, rest = self._body[-_ENDING_BYTES:].rpartition(f'"{key}"'.encode())
        with suppress(msgspec.DecodeError, RecursionError):
            return _members(b"{" + found + rest) if found else {}
        return {}


def _starts(raw: Raw, mark: bytes) -> bool:
    return memoryview(raw)[:1] == mark


def _leaves(members: dict[str, Raw], start: str = "", depth: int = 0) -> Iterator[tuple[str, Raw]]:
    for key, raw in members.items():
        if not _starts(raw, b"{"):
            yield start + key, raw
        elif depth < _DEEPEST:
            yield from _leaves(_members(raw), f"{start}{key}.", depth + 1)


def doubt_of_more(body: bytes, shown: str) -> Error | None:
    """For a download, which need not be JSON. Only a list of records has pages."""
    with suppress(Error):
        page = Page(body, shown)
        if any(_starts(raw, b"[") for _, raw in _leaves(page._top or {})):
            return page.doubt_of_more()
    return None
