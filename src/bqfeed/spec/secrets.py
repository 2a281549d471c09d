"""`${NAME}`: values that are used, and never shown or stored."""

import io
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from bqfeed.errors import Error
from bqfeed.masking import keep_secret
from bqfeed.spec.models import Fetch, Load, Python
from bqfeed.spec.resolve import read_text
from bqfeed.spec.resolved import Link, Step

HASH_KEY = "BQFEED_HASH_KEY"
_NAME = r"\$\{(\w+)\}"


def secrets_in(text: str) -> list[str]:
    return re.findall(_NAME, text)


def link_secrets(link: Link) -> list[str]:
    return secrets_in(msgspec.json.encode(link.options).decode())


def secret_names(step: Step) -> list[str]:
    options = step.options
    if isinstance(options, Fetch) and step.link:
        own = options.url, options.path, options.headers, options.params, options.body
        return [*link_secrets(step.link), *secrets_in(msgspec.json.encode(own).decode())]
    if step.link:
        return link_secrets(step.link)
    if isinstance(options, Load) and options.hash:
        return [HASH_KEY]
    return list(options.secrets) if isinstance(options, Python) else []


class Secrets:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _from_file(self) -> dict[str, str | None]:
        from dotenv import dotenv_values

        text = read_text(self._folder, ".env", is_optional=True)
        return dotenv_values(stream=io.StringIO(text), interpolate=False)

    def has(self, name: str) -> bool:
        return bool(os.environ.get(name) or self._from_file.get(name))

    def add(self, name: str, value: str) -> None:
        """To the project's .env, which only its owner may read if it is new."""
        handle = os.open(self._folder / ".env", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with os.fdopen(handle, "w") as file:
            is_plain = re.fullmatch(r"[\w-]*", value)
            escaped = value.replace("\\", "\\\\").replace("'", "\\'")
            file.write(f"\n{name}={value}\n" if is_plain else f"\n{name}='{escaped}'\n")
        self._from_file[name] = value

    def get(self, name: str) -> str:
        if not (value := os.environ.get(name) or self._from_file.get(name)):
            hint = f"Set it in the environment, or add a line {name}=... to the project's .env."
            raise Error(f"The secret {name} is not set.", hint=hint)
        keep_secret(value.strip(), f"${{{name}}}")
        return value.strip()

    def learn(self, names: Iterable[str]) -> None:
        """So that they are masked in a file that an earlier run downloaded."""
        for name in names:
            with suppress(Error):  # the step that needs it will say so
                self.get(name)

    def reveal(self, text: str) -> str:
        return re.sub(_NAME, lambda found: self.get(found[1]), text)
