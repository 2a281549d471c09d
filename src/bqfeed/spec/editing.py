"""Changes the text of feeds.yaml, and keeps its comments and indentation."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.util import load_yaml_guess_indent


class Text:
    def __init__(self, text: str) -> None:
        self.text = text

    @contextmanager
    def editing(self) -> Iterator[Any]:
        """The document. Afterwards, `text` has what was changed in it."""
        yaml, text = YAML(), self.text
        yaml.preserve_quotes, yaml.width = True, 4096
        _, indent, offset = load_yaml_guess_indent(text) if text.strip() else (None, None, None)
        # With no list in block style, the guess is only that of a mapping's.
        indent, offset = (4, 2) if offset is None else (indent, offset)
        yaml.indent(mapping=2, sequence=indent, offset=offset)
        loaded = yaml.load(text)
        comments = text if not loaded and text.lstrip().startswith("#") else ""
        yield (document := loaded or {})
        written = io.StringIO()
        yaml.dump(document, written)
        self.text = comments.rstrip() + "\n" * bool(comments) + written.getvalue()
