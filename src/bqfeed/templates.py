"""Free text with variables in it: a request's parameters and body, a query, a message.

Only what names a known variable is filled, since JSON, GraphQL and SQL have braces of their own.
"""

import re
from collections.abc import Callable

from bqfeed.patterns import Pattern, Values, Variable

TOKEN = r"\$\{\w+\}|\{[A-Za-z_]\w*(?:[+-]\d{1,5}[hdw])?(?::[^{}]*%[^{}]*)?\}"


def variables_in(text: str) -> list[Variable]:
    return [v for token in re.findall(TOKEN, text) for v in Pattern.parse(token).variables]


def filled(
    text: str,
    values: Values,
    reveal: Callable[[str], str] = str,
    escape: Callable[[str], str] = str,
) -> str:
    """In one pass, so that a value which looks like a secret's name stays text."""

    def fill(found: re.Match[str]) -> str:
        if found[0].startswith("$"):
            return escape(reveal(found[0]))
        (variable,) = variables_in(found[0])
        is_known = variable.name in values
        return escape(variable.spell(values[variable.name])) if is_known else found[0]

    return re.sub(TOKEN, fill, text)
