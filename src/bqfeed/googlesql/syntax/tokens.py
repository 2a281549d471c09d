"""Text to tokens, and the cursor that the parsers move over them."""

import re
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from bqfeed.googlesql.problems import Problem
from bqfeed.sqltext.words import RESERVED

T = TypeVar("T")

_TOKEN = re.compile(
    r"""(?P<space>\s+|(?:--|\#)[^\n]*|/\*.*?\*/)
      | (?P<string>(?i:rb|br|r|b)?(?:
            '{3}(?:\\.|[^\\])*?'{3} | "{3}(?:\\.|[^\\])*?"{3}
          | '(?:\\.|[^\\'\n])*' | "(?:\\.|[^\\"\n])*"))
      | (?P<word>[A-Za-z_][A-Za-z_0-9]*)
      | (?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<quoted>`(?:\\.|[^\\`\n])+`)
      | (?P<symbol><=|>=|<>|!=|<<|\|\||\|>|=>|->|@@|/(?!\*)|[-+*=<>()\[\]{},.;:@&|^~?])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\([0-3][0-7]{2}|[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.DOTALL
)
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))


class Token(Struct, frozen=True):
    # word, quoted, string, number, symbol or end.
    kind: str
    text: str
    at: int
    # What the grammar matches: a symbol, or a word in capitals.
    key: str = ""

    @property
    def end(self) -> int:
        return self.at + len(self.text)

    @property
    def is_name(self) -> bool:
        return self.kind == "quoted" or (self.kind == "word" and self.key not in RESERVED)

    def content(self) -> str | bytes:
        """What a string, bytes or quoted name stands for."""
        quoted = self.text.lstrip("rRbB")
        prefix = self.text[: -len(quoted)].lower()
        width = 3 if quoted[:3] in ("'''", '"""') else 1
        text = quoted[width:-width].replace("\r\n", "\n")
        binary = "b" in prefix
        if binary:
            text = text.encode().decode("latin-1")
        if "r" not in prefix:
            text = _ESCAPE.sub(lambda escape: self._unescape(escape[1], binary), text)
        return text.encode("latin-1") if binary else text

    def _unescape(self, code: str, binary: bool) -> str:
        if code in _ESCAPED:
            return _ESCAPED[code]
        if len(code) > 1 and not (binary and code[0] in "uU"):
            point = int(code, 8) if code[0].isdigit() else int(code[1:], 16)
            if point < 0xD800 or 0xDFFF < point <= 0x10FFFF:
                return chr(point)
        hint = "Write a regular expression as a raw string, such as r'\\d+'."
        raise Problem(f"Syntax error: illegal escape sequence \\{code}.", self.at, hint)


def tokenize(source: str) -> list[Token]:
    tokens: list[Token] = []
    at = 1 if source.startswith("\ufeff") else 0
    while at < len(source):
        found = _TOKEN.match(source, at)
        if not found:
            unclosed = {"'": "string", '"': "string", "`": "name", "/": "comment"}.get(source[at])
            fault = f"unclosed {unclosed}" if unclosed else f'unexpected character "{source[at]}"'
            raise Problem(f"Syntax error: {fault}.", at)
        kind, text = found.lastgroup or "", found[0]
        if kind == "string" and tokens and tokens[-1].kind == "string" and tokens[-1].end == at:
            hint = "Write a quote inside a string as \\'."
            raise Problem("Syntax error: two strings in a row need a space between them.", at, hint)
        if kind != "space":
            tokens.append(Token(kind, text, at, text.upper() if kind in ("word", "symbol") else ""))
        at = found.end()
    return [*tokens, Token("end", "", len(source))]


class Cursor:
    """A `phrase` is one or more keywords or symbols, separated by spaces."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = tokenize(source)
        self.index = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.index]

    def ahead(self, distance: int = 1) -> Token:
        return self.tokens[min(self.index + distance, len(self.tokens) - 1)]

    def advance(self) -> Token:
        token = self.token
        if token.kind == "end":
            raise self.unexpected("more")
        self.index += 1
        return token

    def sees(self, *phrases: str) -> str:
        key = self.tokens[self.index].key
        for phrase in phrases:
            if phrase == key or (
                phrase.startswith(key + " ")
                and all(self.ahead(n).key == word for n, word in enumerate(phrase.split()))
            ):
                return phrase
        return ""

    def take(self, *phrases: str) -> str:
        """Pass over the first of the phrases that comes next, and return it."""
        if phrase := self.sees(*phrases):
            self.index += phrase.count(" ") + 1
        return phrase

    def expect(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise self.unexpected(" or ".join(f'"{phrase}"' for phrase in phrases))

    def unexpected(self, wanted: str) -> Problem:
        token = self.token
        found = "the end of the text" if token.kind == "end" else f'"{token.text:.40}"'
        hint = ""
        if token.key in RESERVED and wanted == "a name":
            hint = f"{token.key} is a reserved word. As a name it needs backticks."
        return Problem(f"Syntax error: expected {wanted} but found {found}.", token.at, hint)

    def name(self, *, after_dot: bool = False) -> str:
        if not (self.token.is_name or (after_dot and self.token.kind == "word")):
            raise self.unexpected("a name")
        token = self.advance()
        return str(token.content()) if token.kind == "quoted" else token.text

    def alias(self) -> str:
        return self.name() if self.take("AS") or self.token.is_name else ""

    def listed(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def enclosed(self, item: Callable[[], T]) -> T:
        self.expect("(")
        result = item()
        self.expect(")")
        return result

    def bracketed(self, item: Callable[[], T], *, empty: bool = False) -> list[T]:
        """A list in parentheses."""
        return self.enclosed(lambda: [] if empty and self.sees(")") else self.listed(item))

    def text_since(self, at: int) -> str:
        return self.source[at : self.tokens[self.index - 1].end]
