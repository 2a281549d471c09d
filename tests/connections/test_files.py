"""SFTP and S3, against OpenSSH and an S3 server."""

import asyncio
import datetime as dt
import os
import threading
import time
from contextlib import suppress
from itertools import count

import asyncssh
import pytest
from connections.projects import connection_to, cut_short, fetching, ids
from sites import outcomes

BOTH = pytest.mark.parametrize("kind", ["sftp", "s3"])
AT_ONCE = {"settle": "0s"}


def sending(site, connection, *steps, trigger=None, **send):
    feed = {"steps": [*steps, {"send": {"connection": "c", **send}}]}
    site.define(
        {"f": feed | ({"trigger": trigger} if trigger else {})}, connections={"c": connection}
    )


@BOTH
def test_new_and_changed_files_land_once(site, servers, monkeypatch, own, kind):
    remote = servers(kind)
    for name, id in (
        ("north/a ü+%20.csv", 1),
        ("south/a.csv", 2),
        ("top.csv", 9),
        ("north/a.csv.part", 9),
    ):
        remote.put(f"{own}/{name}", b"id\n%d\n" % id)
    fetching(site, connection_to(remote, monkeypatch), {"path": f"{own}/{{shop}}/*.csv"} | AT_ONCE,
             on_rewrite="replace", path_columns="shop", archive="done")  # fmt: skip
    site.run("f")
    assert list(site.files("done")) == ["done/north/a ü+%20.csv", "done/south/a.csv"]
    assert outcomes(site.run("f"))[0] == ("fetch", "unchanged")
    remote.put(f"{own}/south/a.csv", b"id\n33\n")
    site.run("f")
    assert site.rows("SELECT id, shop FROM t") == [(1, "north"), (33, "south")]


def test_a_rewrite_within_one_second_is_seen(local, servers, monkeypatch, own):
    remote = servers("sftp")
    fetch = {"path": f"{own}/*.csv", "settle": "0.1s"}
    fetching(local, connection_to(remote, monkeypatch), fetch, on_rewrite="replace")
    for id in (1, 2):
        remote.put(f"{own}/a.csv", b"id\n%d\n" % id)
        local.run("f")
        assert ids(local) == [id]


def test_a_file_that_is_being_uploaded_waits(local, servers, monkeypatch, own):
    remote = servers("sftp")
    remote.put(f"{own}/a.csv", b"id\n1\n")
    remote.put(f"{own}/b.csv", b"id\n2\n3")
    fetching(local, connection_to(remote, monkeypatch), {"path": f"{own}/*.csv"})
    monkeypatch.setattr(
        "bqfeed.steps.fetch.mirror.sleep", lambda _: remote.put(f"{own}/b.csv", b"id\n2\n33\n")
    )
    assert "b.csv" in local.run("f").results[0].reason
    assert ids(local) == [1]
    os.utime(remote.folder / own / "b.csv", (1e9, 1e9))
    local.run("f")
    assert ids(local) == [1, 2, 33]


@BOTH
def test_a_slot_whose_file_has_not_come_stays_owed(local, servers, monkeypatch, own, kind):
    remote = servers(kind)
    fetch = {"path": f"{own}/{{run_date}}/a.csv"} | AT_ONCE
    fetching(local, connection_to(remote, monkeypatch), fetch, trigger={"schedule": "0 6 * * *"})
    remote.put(f"{own}/2025-03-02/a.csv", b"id\n2\n")
    for day in (1, 2):
        local.now = dt.datetime(2025, 3, day, 7, tzinfo=dt.UTC)
        assert "2025-03-01/a.csv" in local.trouble()
    remote.put(f"{own}/2025-03-01/a.csv", b"id\n1\n")
    local.run()
    assert (ids(local), list(local.files("in"))) == (
        [1, 2],
        ["in/2025-03-01/a.csv", "in/2025-03-02/a.csv"],
    )


@BOTH
def test_a_large_file_comes_whole_and_goes_whole(site, servers, monkeypatch, own, kind):
    remote, content = servers(kind), os.urandom(11_000_000)
    remote.put(f"{own}/a.bin", content)
    fetch = {"fetch": {"connection": "c", "path": f"{own}/a.bin", "to": "in/"} | AT_ONCE}
    sending(
        site, connection_to(remote, monkeypatch), fetch, **{"from": "in/a.bin", "to": f"{own}back/"}
    )
    site.run("f")
    assert remote.files(f"{own}back") == {f"{own}back/a.bin": content}


def test_a_kill_at_any_instant_of_a_fetch(local, servers, monkeypatch, own):
    remote = servers("s3")
    fetching(local, connection_to(remote, monkeypatch), {"path": f"{own}/*.csv"})
    for instant in count(1):
        for id in (2 * instant, 2 * instant + 1):
            remote.put(f"{own}/{id}.csv", b"id\n%d\n" % id)
        with cut_short(local, instant) as was_cut:
            local.project.run("f")
        local.run("f")
        assert ids(local) == list(range(2, 2 * instant + 2))
        if not was_cut():
            break


def test_a_long_first_copy_goes_on_across_calls(local, servers, monkeypatch, own):
    remote = servers("s3")
    for id in range(20):
        remote.put(f"{own}/{id:02}.csv", b"id\n%d\n" % id)
    fetching(local, connection_to(remote, monkeypatch), {"path": f"{own}/*.csv"})
    with monkeypatch.context() as patch:
        is_late = property(lambda _: len(list(local.folder.glob("in/*"))) >= 5)
        patch.setattr("bqfeed.steps.fetch.errand.Errand.is_nearly_out_of_time", is_late)
        report = local.project.run("f")
    landed = len(local.files("in"))
    assert (report.finished, report.results, 5 <= landed < 20) == (False, [], True)
    assert local.run("f").results[0].files == 20 - landed
    assert ids(local) == list(range(20))


def test_an_unknown_host_key_is_shown_and_refused(local, servers, monkeypatch, own):
    connection = connection_to(remote := servers("sftp"), monkeypatch)
    for key in ("", "SHA256:" + "A" * 43):
        fetching(local, connection | {"host_key": key}, {"path": "*.csv"})
        assert remote.host_key in local.trouble("f")
    fetching(local, connection, {"path": f"{own}/*.csv"})
    assert f"{own} on c does not exist" in local.cli("check").err


def test_s3_names_what_is_wrong(local, servers, monkeypatch, no_pauses):
    connection = connection_to(servers("s3"), monkeypatch)
    for change, words in (
        ({"url": "s3://other"}, "NoSuchBucket"),
        ({"endpoint": "http://127.0.0.1:1"}, "be reached"),
    ):
        fetching(local, connection | change, {"path": "a/*.csv"})
        assert words in local.trouble("f")


def test_sftp_with_a_password(local, monkeypatch, tmp_path):
    """OpenSSH checks passwords only as root, so this server is asyncssh's."""

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, user, password):
            return (user, password) == ("acme", "p@ss/w#rd")

    (tmp_path / "home").mkdir()
    (tmp_path / "home/a.csv").write_text("id\n1\n")
    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()

    async def listen():
        def files(channel):
            return asyncssh.SFTPServer(channel, chroot=bytes(tmp_path / "home"))

        return await asyncssh.create_server(
            Server, "127.0.0.1", 0, server_host_keys=[key], sftp_factory=files, gss_host=None
        )

    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    address = f"sftp://acme:${{PASSWORD}}@127.0.0.1:{server.get_port()}/*.csv"
    keys = "--set", f"host_key={key.get_fingerprint()}", "--set", "settle=0s"
    for password, status in (("wrong-one", 1), ("p@ss/w#rd", 0)):
        monkeypatch.setenv("PASSWORD", password)
        said = local.cli("load", address, "t", *keys, "--save", "vendor", "--every", "hour")
        assert (said.status, "refused to sign acme in" in said.err) == (status, bool(status))
        assert ("vendor" in local.project.config.feeds) == (not status)
    loop.call_soon_threadsafe(loop.stop)
    assert ids(local) == [1]


@BOTH
def test_a_late_day_does_not_overwrite_the_latest_there(site, servers, monkeypatch, own, kind):
    remote = servers(kind)
    steps = (
        {"load": {"table": "t"}},
        {"export": {"query": "SELECT n FROM t WHERE day = @day", "to": "out/latest.csv"}},
    )
    sending(
        site,
        connection_to(remote, monkeypatch),
        *steps,
        trigger={"file": "in/{day:%Y%m%d}.csv"},
        to=own,
    )
    site.deliver("in/20250302.csv", "day,n\n2025-03-02,2\n")
    writes = remote.writes(own)
    site.deliver("in/20250301.csv", "day,n\n2025-03-01,1\n")
    assert (remote.files(own), remote.writes(own)) == ({f"{own}/latest.csv": b"n\n2\n"}, writes)
    site.deliver("in/20250303.csv", "day,n\n2025-03-03,3\n")
    site.project.undo("in/20250303.csv")
    assert remote.files(own) == {f"{own}/latest.csv": b"n\n2\n"}


@BOTH
def test_no_shard_is_left_over_there(local, servers, monkeypatch, own, kind):
    remote = servers(kind)
    export = {"export": {"from": "t", "to": "out/part-*.csv", "max_file_size": "6B"}}
    sending(local, connection_to(remote, monkeypatch), export, to=own)
    for rows, shards in ((5, 3), (1, 1)):
        local.project.query(
            f"CREATE OR REPLACE TABLE t AS SELECT n FROM UNNEST(GENERATE_ARRAY(1, {rows})) n"
        )
        local.run("f")
        assert len(remote.files(own)) == shards


def test_each_file_of_a_trigger_is_sent_once(local, servers, monkeypatch, own):
    remote = servers("sftp")
    sending(
        local,
        connection_to(remote, monkeypatch),
        trigger={"file": "out/{shop}_*.csv"},
        to=f"{own}/{{shop}}",
    )
    local.deliver("out/a_1.csv", "1")
    (remote.folder / own / "a/a_1.csv").unlink()
    local.deliver("out/a_2.csv", "2")
    assert list(remote.files(own)) == [f"{own}/a/a_2.csv"]
    sending(
        local,
        connection_to(remote, monkeypatch),
        trigger={"file": "out/x{shop}_*.csv"},
        to=f"{own}/{{shop}}",
    )
    assert "cannot be part of a path" in local.refuse("out/x.._1.csv", "3")


def test_a_kill_in_a_sending_leaves_no_half_file(local, servers, monkeypatch, own):
    remote, content = servers("sftp"), os.urandom(40_000_000)
    sending(local, connection_to(remote, monkeypatch), **{"from": "out/a.bin", "to": own})
    local.land("out/a.bin", content)
    with local.start("run", "f") as process:
        while process.poll() is None and not list(remote.folder.glob(f"{own}/.*.part")):
            time.sleep(0.002)
        process.kill()
    with suppress(FileNotFoundError):
        assert (remote.folder / own / "a.bin").read_bytes() == content
    local.run("f")
    assert remote.files(own) == {f"{own}/a.bin": content}
