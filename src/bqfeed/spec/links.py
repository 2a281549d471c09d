"""Opens a project's connections."""

from bqfeed.connections.kind import Connection
from bqfeed.spec.resolved import Config, Link
from bqfeed.spec.secrets import Secrets


def connect(link: Link, config: Config, timeout: float) -> Connection:
    """Nothing is asked of the server until the connection is used."""
    return link.kind(link.name, link.options, Secrets(config.folder).reveal, timeout)
