"""When the machine lets a run down: a message with place and remedy, no litter, and no loss."""

import errno
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import bqfeed
from bqfeed.local.warehouse import LocalWarehouse

CSV = "id\n1\n"
ROOM, ACCESS, STOPPED = "Make room on the disk", "Give this user access", "Stopped."
ROWS = "SELECT n, RAND() AS r FROM UNNEST(GENERATE_ARRAY(1, 30000)) AS n"
ENDLESS = f"SELECT n, r FROM ({ROWS}), UNNEST(GENERATE_ARRAY(1, 30000))"
# Root passes every check of permissions, unless it gives that up.
AS_USER = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


def start(site, *arguments, room=100_000_000, stdout=subprocess.PIPE):
    """A command with buffered output, whose files cannot grow beyond `room` bytes."""
    return subprocess.Popen(
        [*AS_USER, sys.executable, "-B", "-m", "bqfeed", "-C", site.folder, *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "", "TMPDIR": str(site.folder)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )


def ends(process, status, *words):
    said = process.communicate()[1]
    assert "Traceback" not in said and "Exception" not in said, said
    assert process.returncode == status and all(word in said for word in words), said


def files(site):
    """All but feeds.yaml and what bqfeed means to keep."""
    paths = (path for path in site.folder.rglob("*") if path.is_file())
    kept = ("feeds.yaml", ".bqfeed/warehouse.", ".bqfeed/notes/")
    names = (path.relative_to(site.folder).as_posix() for path in paths)
    return sorted(name for name in names if not name.startswith(kept))


@contextmanager
def mode(path, bits):
    before = path.stat().st_mode
    path.chmod(bits)
    try:
        yield
    finally:
        path.chmod(before)


@contextmanager
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def step(site, **step):
    site.define({"f": {"steps": [step]}})


def stalling(has_begun, release):
    def answer(request):
        request.send(200, "id\n", {"Content-Length": 50})
        has_begun.set()
        release.wait()

    return answer


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize("to", ["out/a.csv", "out/a.xlsx"])
def test_a_full_disk_in_an_export(local, to):
    step(local, export={"query": ROWS, "to": to})
    local.land(to, "earlier")
    ends(start(local, "run", "f", room=600_000), 1, "File too large: ", ROOM)
    assert files(local) == [to] and local.files("out") == {to: b"earlier"}
    assert local.run("f").results[0].rows == 30_000


def test_a_full_disk_in_a_download(local, web):
    step(local, fetch={"url": web.serve("/a", CSV * 200_000), "to": "in/a.csv"})
    ends(start(local, "run", "f", room=600_000), 1, "File too large: in/a.csv", ROOM)
    assert files(local) == []
    assert local.run("f").results[0].bytes == len(CSV) * 200_000


def test_a_full_disk_before_there_is_a_warehouse(local):
    ends(start(local, "query", "SELECT 1", room=1000), 1, ".bqfeed", "disk")
    assert local.rows("SELECT 1") == [(1,)] and files(local) == []


def test_a_full_disk_under_the_export_folder_alone(local, monkeypatch):
    def across_disks(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    def cut_short(_, target):
        Path(target).write_text("id")
        raise OSError(errno.ENOSPC, "No space left on device")

    step(local, export={"query": "SELECT 1 AS id", "to": "out/a.csv"})
    local.run("f")
    store = local.project.store
    monkeypatch.setattr(Path, "replace", across_disks)
    monkeypatch.setattr("shutil.copy2", cut_short)
    with pytest.raises(OSError, match="No space"):
        store.put("out/a.csv", [b"id\n2\n"])
    assert local.files("out") == {"out/a.csv": CSV.encode()}


def test_a_full_disk_leaves_no_half_of_a_project(local):
    local.land("a.csv", CSV)
    before = (local.folder / "feeds.yaml").read_text()
    ends(start(local, "load", "a.csv", "t", "--save", "x", room=50), 1, ROOM)
    assert (local.folder / "feeds.yaml").read_text() == before
    (local.folder / "feeds.yaml").unlink()
    ends(start(local, "init", room=3000), 1, str(local.folder), ROOM)
    assert files(local) == ["a.csv"] and local.cli("init").status == 0


def test_a_full_disk_under_stdout(local, tmp_path):
    with (tmp_path / "schema.json").open("w") as file:
        ends(start(local, "schema", room=100, stdout=file), 1, "standard output", ROOM)


def test_a_read_only_project(local):
    local.loader()
    local.land("in/a.csv", CSV)
    with mode(local.folder, 0o555):
        ends(start(local, "run"), 1, f"Permission denied: {local.folder}/.bqfeed", ACCESS)
    local.run()
    assert local.rows() == [(1,)]


def test_a_project_that_may_not_be_entered(local):
    with mode(local.folder, 0):
        ends(start(local, "run"), 1, "feeds.yaml", ACCESS)


def test_a_read_only_state(local):
    local.loader()
    local.deliver("in/a.csv", CSV)
    local.land("in/b.csv", "id\n2\n")
    with mode(local.folder / ".bqfeed", 0o555):
        ends(start(local, "run"), 1, f"Permission denied: {local.folder}/.bqfeed", ACCESS)
    local.run()
    assert local.rows() == [(1,), (2,)]


@pytest.mark.parametrize("options", [{"to": "out/a.csv"}, {"to": "out/a*.csv", "max_file_size": 9}])
def test_a_read_only_export_folder_stops_only_its_own_feed(local, options):
    export = {"query": "SELECT * FROM UNNEST([1, 2, 3]) AS n", **options}
    script = {"query": "CREATE TABLE t AS SELECT 1 AS id"}
    local.define({"f": {"steps": [{"export": export}]}, "g": {"steps": [{"sql": script}]}})
    (local.folder / "out").mkdir()
    with mode(local.folder / "out", 0o555):
        ends(start(local, "run", "f", "g"), 1, f"Permission denied: {local.folder}/out/a", ACCESS)
    assert files(local) == [] and local.rows("SELECT * FROM t") == [(1,)]
    assert [feed.state for feed in local.project.status("f")] == ["failed"]
    local.run("f")
    assert list(local.files("out").values()) == [b"n\n1\n2\n3\n"]


def test_an_unreadable_file_is_held_until_it_can_be_read(local):
    local.loader()
    local.land("in/a.csv", CSV)
    local.land("in/b.csv", "id\n2\n")
    with mode(local.folder / "in/a.csv", 0):
        ends(start(local, "run"), 1, "in/a.csv  It cannot be read", "Give this user")
    assert local.rows() == [(2,)]
    local.run()
    assert local.rows() == [(1,), (2,)]


def test_an_unreadable_folder_stops_only_its_own_feed(local):
    local.define({
        name: {"trigger": {"file": f"{name}/*"}, "steps": [{"load": {"table": name}}]}
        for name in "st"
    })  # fmt: skip
    local.land("s/a.csv", CSV)
    local.land("t/a.csv", CSV)
    with mode(local.folder / "s", 0):
        ends(start(local, "run"), 1, f"Permission denied: {local.folder}/s", ACCESS)
    assert local.rows() == [(1,)]


def test_secrets_that_are_not_utf_8(local, web):
    step(local, fetch={"url": web.serve("/a", CSV) + "?key=${KEY}", "to": "in/a.csv"})
    local.land(".env", "KEY=1".encode("utf-16"))
    assert ".env is not UTF-8 text.\n  Save it as UTF-8." in local.trouble("f")


@pytest.mark.parametrize(
    ("moment", "content"),
    [
        ("before", None),
        ("after", None),
        ("before", "id\n2\n"),
        ("after", "id\n2\n"),
    ],
)
def test_a_file_removed_or_replaced_at_its_scan(local, monkeypatch, no_pauses, moment, content):
    stage, changes = LocalWarehouse.stage, {moment}

    def reach(here):
        if here in changes:
            changes.clear()
            local.land("in/a.csv", content) if content else local.remove("in/a.csv")

    def stage_and_change(*arguments, **options):
        reach("before")
        staged = stage(*arguments, **options)
        reach("after")
        return staged

    monkeypatch.setattr(LocalWarehouse, "stage", stage_and_change)
    local.loader()
    local.land("in/a.csv", CSV)
    local.deliver("in/steady.csv", "id\n5\n")
    assert not changes and local.rows() == ([(2,), (5,)] if content else [(5,)])


def test_a_server_that_stalls_in_mid_download(local, web, no_pauses, release):
    url = web.serve("/a", stalling(threading.Event(), release))
    step(local, fetch={"url": url, "to": "in/a.csv", "timeout": "0.1s"})
    assert f"{url} was silent for 0.1 s.\n  If it is slow, raise `timeout`." in local.trouble("f")
    assert files(local) == []
    step(local, fetch={"url": web.serve("/b", CSV), "to": "in/a.csv"})
    local.run("f")
    assert local.files("in") == {"in/a.csv": CSV.encode()}


def test_ctrl_c_in_a_download(local, web, release):
    has_begun = threading.Event()
    step(local, fetch={"url": web.serve("/a", stalling(has_begun, release), CSV), "to": "in/a.csv"})
    process = start(local, "run", "f")
    assert has_begun.wait(60)
    process.send_signal(signal.SIGINT)
    ends(process, 130, STOPPED)
    assert files(local) == []
    local.run("f")
    assert local.files("in") == {"in/a.csv": CSV.encode()}


@pytest.mark.parametrize("pages", [{"number": "page"}, {"token": "next", "param": "after"}])
def test_ctrl_c_does_not_wait_for_a_page_that_was_asked_for_ahead(local, web, release, pages):
    has_begun = threading.Event()
    url = web.serve("/a", '{"data": [{"id": 1}], "next": "b"}', stalling(has_begun, release))
    fetch = {"url": url, "records": "data", "pages": pages, "to": "in/", "timeout": "1h"}
    step(local, fetch=fetch)
    process = start(local, "run", "f")
    assert has_begun.wait(60)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130 and files(local) == []
    ends(process, 130, STOPPED)


def test_ctrl_c_does_not_wait_for_the_rest_of_a_remote_file(local, web, release):
    has_begun, size = threading.Event(), 1 << 40

    def endless(request):
        request.send(200, "id\n", {"Content-Length": size})
        has_begun.set()
        with suppress(OSError):
            while not release.wait(0.01):
                request.wfile.write(b"1\n" * 50_000)

    entry = f"<Key>a.csv</Key><Size>{size}</Size><LastModified>2025-03-01T00:00:00Z</LastModified>"
    web.serve("/lake", f"<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>")
    web.serve("/lake/a.csv", endless)
    steps = [{"fetch": {"connection": "c", "path": "*.csv", "to": "in/"}}]
    lake = {"url": "s3://lake", "endpoint": web.url}
    local.define({"f": {"steps": steps}}, connections={"c": lake})
    process = start(local, "run", "f", room=1 << 30)
    assert has_begun.wait(60)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130 and files(local) == []
    ends(process, 130, STOPPED)


def test_ctrl_c_in_a_load(local, monkeypatch):
    stage = LocalWarehouse.stage

    def stage_and_stop(*arguments, **options):
        stage(*arguments, **options)
        raise KeyboardInterrupt

    local.loader()
    local.land("in/a.csv", CSV)
    with monkeypatch.context() as patch:
        patch.setattr(LocalWarehouse, "stage", stage_and_stop)
        stopped = local.cli("run")
    assert stopped.status == 130 and STOPPED in stopped.err and files(local) == ["in/a.csv"]
    local.run()
    assert local.rows() == [(1,)]


def test_ctrl_c_in_a_query(local):
    process = start(local, "query", ENDLESS, "--format", "csv")
    assert process.stdout.readline() == "n,r\n"
    process.send_signal(signal.SIGINT)
    ends(process, 130, STOPPED)
    assert files(local) == []


@pytest.mark.parametrize(
    ("options", "drafts"),
    [
        pytest.param({"query": ENDLESS, "to": "out/a.csv"}, 1, id="in the engine"),
        pytest.param({"query": ROWS, "to": "out/*.csv", "max_file_size": 9}, 4, id="among shards"),
    ],
)
def test_ctrl_c_in_an_export(local, options, drafts):
    step(local, export=options)
    process = start(local, "run", "f")
    while len(list(local.folder.glob(".bqfeed/drafts/*"))) < drafts and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    ends(process, 130, STOPPED)
    assert files(local) == []


def test_a_closed_pipe_ends_a_query_but_not_a_run(local):
    local.loader(then=[{"export": {"query": "SELECT id FROM t", "to": "out/a.csv"}}])
    local.land("in/a.csv", CSV)
    with closed_pipe() as pipe:
        ends(start(local, "query", ENDLESS, stdout=pipe), 141)
        ends(start(local, "run", stdout=pipe), 141)
    assert local.files("out") == {"out/a.csv": CSV.encode()}


@pytest.mark.parametrize("arguments", [["--help"], ["run", "nothing", "--json"]])
def test_a_closed_pipe_under_help_or_an_error(local, arguments):
    with closed_pipe() as pipe:
        ends(start(local, *arguments, stdout=pipe), 141)


@pytest.mark.parametrize(
    "damage",
    [lambda whole: b"", lambda whole: whole[:20_000], lambda whole: whole[:20_000] + whole],
    ids=["emptied", "cut short", "overwritten"],
)
def test_a_damaged_warehouse(local, damage):
    local.loader()
    local.deliver("in/a.csv", CSV)
    file = local.folder / ".bqfeed/warehouse.duckdb"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(bqfeed.Error, match=r"Restore \.bqfeed/warehouse\.duckdb"):
        local.rows()
    (local.folder / ".bqfeed").rename(local.folder / "aside")
    local.run()
    assert local.rows() == [(1,)]
