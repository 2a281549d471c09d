"""feeds.yaml, read into typed objects with every problem reported at once.

`bqfeed --help` imports this module, so the models are imported only when they are needed.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from bqfeed.spec.resolved import Config

FILE = "feeds.yaml"
Mode = Literal["append", "replace", "replace_partitions", "merge", "history", "external"]


def read_config(folder: Path, env: str, text: str | None = None) -> "Config":
    """The project in a folder, or as it would be with `text` in its feeds.yaml."""
    from bqfeed.spec.decode import Places, decode
    from bqfeed.spec.models import Spec
    from bqfeed.spec.resolve import read_text, resolve

    if text is None:
        text = read_text(folder, FILE, is_optional=True)
    places = Places(FILE)
    return resolve(decode(text, Spec, places), folder, env, places)
