"""Short ways to write projects that reach outside."""

from contextlib import contextmanager

import pytest
from connections import rig
from crashes import Crash

from bqfeed.ledger import Ledger

KEYED = {"mode": "merge", "primary_key": "id", "sequence_by": "at"}


def fetching(site, connection, fetch, *then, trigger=None, **load):
    """The feed f fetches from the connection c, and loads the table t."""
    steps = [{"fetch": {"connection": "c", "to": "in/", **fetch}}, {"load": {"table": "t", **load}}]
    feed = {"steps": [*steps, *then], **({"trigger": trigger} if trigger else {})}
    site.define({"f": feed}, connections={"c": connection})


def connection_to(server, monkeypatch):
    if isinstance(server, rig.Sftp):
        monkeypatch.setenv("SFTP_KEY", server.key)
        return {"url": server.url, "key": "${SFTP_KEY}", "host_key": server.host_key}
    if isinstance(server, rig.S3):
        monkeypatch.setenv("S3_KEY", server.secret_key)
        keys = {"access_key": server.access_key, "secret_key": "${S3_KEY}"}
        return {"url": f"s3://{server.bucket}", "endpoint": server.endpoint, **keys}
    monkeypatch.setenv("DB_PASSWORD", rig.PASSWORD)
    return {"url": server.url}


def ids(site):
    return sorted(id for (id,) in site.rows("SELECT id FROM t"))


@contextmanager
def cut_short(site, at):
    """Stops the run dead before its nth change to a file or the ledger. Yields whether it did."""
    changes, store = [], type(site.project.store)

    def counting(original):
        def counted(*arguments, **options):
            changes.append(original)
            if len(changes) >= at:
                raise Crash
            return original(*arguments, **options)

        return counted

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((store, "put"), (store, "move"), (store, "delete"), (Ledger, "commit")):
            patch.setattr(owner, name, counting(getattr(owner, name)))
        try:
            yield lambda: len(changes) >= at
        except Crash:
            return
