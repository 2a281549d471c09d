"""The key of a project's hashed columns."""

import os

from bqfeed.errors import Error
from bqfeed.run import Run
from bqfeed.spec.secrets import HASH_KEY, Secrets
from bqfeed.writing.target import Target


def hash_key(run: Run, target: Target) -> tuple[str, str]:
    """The key, and what the table remembers it by. The first load that needs one makes it."""
    from hashlib import sha256

    secrets, known = Secrets(run.config.folder), "" if target.is_rebuilt else target.memory.hash_key
    if not (known or secrets.has(HASH_KEY)):
        secrets.add(HASH_KEY, os.urandom(32).hex())
        run.observer.notice(
            f"A key for hashed columns was added to .env as {HASH_KEY}. Keep a copy of it: with"
            " another key, the same value gets another hash."
        )
    key = secrets.get(HASH_KEY)
    mark = sha256(f"bqfeed {key}".encode()).hexdigest()[:8]
    if known not in ("", mark):
        message = f"{target.name} was hashed with another {HASH_KEY}, so new rows would not match."
        raise Error(message, hint="Put the earlier key back, or drop the table to load it anew.")
    return key, mark
