"""Changes the text of feeds.yaml, and keeps its comments and layout."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent


class Text:
    def __init__(self, text: str) -> None:
        self.text = text

    @contextmanager
    def editing(self) -> Iterator[Any]:
        """The document. Afterwards, `text` has what was changed in it."""
        yaml, text = self._yaml(), self.text
        if not (document := yaml.load(text)):
            yield (document := {})
            comments = text.rstrip() if text.lstrip().startswith("#") else ""
            self.text = comments + "\n" * bool(comments) + _dumped(yaml, document)
            return
        before = _dumped(yaml, document)
        yield document
        # ruamel respells some lines, so only those that the edit has changed are taken from it.
        self.text = after = _dumped(yaml, document)
        patched, plain = _patched(text, before, after), YAML(typ="base")
        with suppress(YAMLError):
            if plain.load(patched) == plain.load(after):
                self.text = patched

    def _yaml(self) -> YAML:
        yaml, text = YAML(), self.text
        yaml.preserve_quotes, yaml.width = True, 4096
        _, indent, offset = load_yaml_guess_indent(text) if text.strip() else (None, None, None)
        # With no list in block style, the guess is only that of a mapping's.
        indent, offset = (4, 2) if offset is None else (indent, offset)
        first = re.search(r"(?m)^\w+:\s*(?:#.*)?\n(?:\s*#.*\n|\s*\n)*( +)\w", text)
        yaml.indent(mapping=len(first[1]) if first else 2, sequence=indent, offset=offset)
        return yaml


def _dumped(yaml: YAML, document: Any) -> str:
    yaml.dump(document, written := io.StringIO())
    return written.getvalue()


def _patched(text: str, before: str, after: str) -> str:
    """`after`, with each stretch that equals `before` spelled as `text` has it."""
    ours, old, new = (each.splitlines() for each in (text, before, after))
    # For each line of `before` that starts a stretch: where that ends, and its own spelling.
    spellings: dict[int, tuple[int, list[str]]] = {}
    for tag, start, end, first, last in SequenceMatcher(None, old, ours, False).get_opcodes():
        if tag != "equal" and end - start == last - first:
            spellings |= {start + n: (start + n + 1, [ours[first + n]]) for n in range(end - start)}
        elif tag != "equal":
            spellings[start] = end, ours[first:last]
    lines: list[str] = []
    for tag, at, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        lines += new[first:last] if tag != "equal" else []
        while tag == "equal" and at < end:
            stop, own = spellings.pop(at, (at + 1, [old[at]]))
            lines += own if stop <= end else old[at:end]
            at = stop
    return "\n".join(lines) + "\n"


def step_in(document: Any, feed: str, index: int) -> Any:
    """The mapping of a step's options."""
    steps = document["feeds"][feed]["steps"]
    step = steps[index] if isinstance(steps, list) else steps
    return next(options for kind, options in step.items() if kind != "name")


def add_edit(options: Any, edit: str) -> None:
    """A remedy's key and value. A mapping or a list adds to the one that is there."""
    ((key, value),) = YAML().load(edit).items()
    if isinstance(value, dict) and isinstance(options.get(key), dict):
        options[key].update(value)
    elif isinstance(value, list) and key in options:
        old = options[key] if isinstance(options[key], list) else [options[key]]
        value[:] = [*old, *(each for each in value if each not in old)]
        options[key] = value
    else:
        options[key] = value


def add_entry(document: Any, section: str, name: str, value: Any) -> bool:
    """Returns whether the name was free, or stood for just this value."""
    entries = document[section] = document.get(section) or {}
    return bool(entries.setdefault(name, value) == value)
