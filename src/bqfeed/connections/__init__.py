"""The places outside that `fetch` reads and `send` writes: one class for each, in one file."""

from importlib import import_module
from typing import cast

from bqfeed.connections.kind import Connection
from bqfeed.errors import Error, suggest

_ENTRY_POINTS = "bqfeed.connections"
_MODULES = {
    **dict.fromkeys(("http", "https"), "api"),
    **dict.fromkeys(("postgresql", "postgres"), "postgresql"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **dict.fromkeys(("smtp", "smtps"), "smtp"),
    "sftp": "sftp",
    "s3": "s3",
}


def kind_for(scheme: str) -> type[Connection]:
    """No kind imports its library until it is used, so that this is quick."""
    if scheme in _MODULES:
        return cast(type[Connection], import_module(f"{__name__}.{_MODULES[scheme]}").KIND)
    from importlib.metadata import entry_points

    added = entry_points(group=_ENTRY_POINTS)
    if scheme not in added.names:
        hint = suggest(scheme, [*_MODULES, *added.names])
        raise Error(f"There is no kind of connection {scheme}://.", hint=hint)
    return cast(type[Connection], added[scheme].load())
