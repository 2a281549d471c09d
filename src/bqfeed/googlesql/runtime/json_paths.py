"""JSONPath, as far as GoogleSQL has it."""

import re
from functools import lru_cache

Steps = tuple[str | int, ...]

_KEY = r"\.(?P<key>[^.\[\]\"'*@$,()?:]+)|\[\s*(?P<index>\d+)\s*\]|\[(?P<negative>-\d+)\]"
_STANDARD = re.compile(rf'{_KEY}|\."(?P<quoted>(?:\\.|[^"\\])*)"')
# JSON_EXTRACT and its kin quote a key in brackets.
_LEGACY = re.compile(rf"{_KEY}|\[\s*'(?P<quoted>(?:\\.|[^'\\])*)'\s*\]|\[(?P<bare>\w+)\]")
_LAX = re.compile(r"\s*(lax\s+recursive|recursive\s+lax|lax)\s*", re.IGNORECASE)


@lru_cache(maxsize=256)
def parse_path(path: str, legacy: bool = False) -> Steps:
    if not path.startswith("$"):
        raise ValueError(f"A JSONPath must start with $: {path}")
    steps: list[str | int] = []
    at = 1
    while path[at:] not in ("", "." * legacy):
        if not (found := (_LEGACY if legacy else _STANDARD).match(path, at)):
            raise ValueError(f"Invalid JSONPath at {path[at:]}")
        text = found[found.lastgroup or 0]
        steps.append(int(text) if found["index"] else re.sub(r"""\\(["'\\])""", r"\1", text))
        at = found.end()
    return tuple(steps)


def split_mode(path: str) -> tuple[str, str]:
    """A path's leading `lax` or `lax recursive`, in lower case, and the rest."""
    found = _LAX.match(path)
    return (found[1].lower(), path[found.end() :]) if found else ("", path)
