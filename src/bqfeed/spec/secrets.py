"""`${NAME}`: values that are used, and never shown or stored."""

import io
import os
import re
from functools import cached_property
from pathlib import Path

from bqfeed.errors import Error
from bqfeed.spec.resolve import read_text


class Secrets:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _from_file(self) -> dict[str, str | None]:
        from dotenv import dotenv_values

        text = read_text(self._folder, ".env", is_optional=True)
        return dotenv_values(stream=io.StringIO(text), interpolate=False)

    def get(self, name: str) -> str:
        if not (value := os.environ.get(name) or self._from_file.get(name)):
            hint = f"Set it in the environment, or add a line {name}=... to the project's .env."
            raise Error(f"The secret {name} is not set.", hint=hint)
        return value.strip()

    def reveal(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda found: self.get(found[1]), text)
