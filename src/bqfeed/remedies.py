"""What can be done about a problem, as data: an edit of feeds.yaml, or a command."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence

from msgspec import Struct

from bqfeed.masking import masked

# What YAML reads as the text that it is.
_PLAIN = re.compile(r"(?!(true|false|null)$)[^\W\d][\w-]*", re.IGNORECASE)


class Remedy(Struct, frozen=True, omit_defaults=True):
    # When to choose it, such as "If it is data".
    label: str
    # A key of the step with its value, in YAML. A mapping or a list adds to the one that is there.
    edit: str = ""
    # Where that step stands in feeds.yaml. Empty for `bqfeed load`, which has no such place.
    place: str = ""
    command: str = ""

    def __str__(self) -> str:
        if self.command:
            return f"{self.label}, run `{self.command}`."
        if self.place:
            return f"{self.label}, add `{self.edit}` to the step at {self.place}."
        key, _, value = self.edit.partition(": ")
        # On the command line, only a list or a mapping is YAML.
        text = json.loads(value) if value.startswith('"') else value
        return f"{self.label}, add `--set {shlex.quote(f'{key}={text}')}`."


# Advice in words, and remedies.
Hint = str | Sequence[str | Remedy]


def adding(label: str, **key: object) -> Remedy:
    ((name, value),) = key.items()
    return Remedy(label, edit=masked(f"{name}: {_yaml(value)}"))


def running(label: str, *arguments: str) -> Remedy:
    return Remedy(label, command=masked(shlex.join(["bqfeed", *arguments])))


def _yaml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)
