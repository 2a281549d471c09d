"""The encoding of an exported CSV file. Engines write UTF-8."""

import codecs
from collections.abc import Iterator

from bqfeed.errors import Error

# These would put a mark before each record.
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class Encoding:
    def __init__(self, name: str, has_mark: bool) -> None:
        self._name, codec = name, codecs.lookup(name or "utf-8").name
        self._codec = _UNMARKED.get(codec, codec)
        self.mark = "\ufeff".encode(self._codec) if has_mark or codec in _UNMARKED else b""
        self.is_plain = self._codec == "utf-8" and not self.mark

    def recoded(self, records: Iterator[bytes]) -> Iterator[bytes]:
        return records if self._codec == "utf-8" else self._encoded(records)

    def _encoded(self, records: Iterator[bytes]) -> Iterator[bytes]:
        for number, record in enumerate(records, 1):
            try:
                yield record.decode().encode(self._codec)
            except UnicodeEncodeError as error:
                character = error.object[error.start]
                raise Error(
                    f'{self._name} has no "{character}", which is in row {number:,} of the file.',
                    hint="With `bom: true` in place of `encoding`, Excel reads every character.",
                ) from None
