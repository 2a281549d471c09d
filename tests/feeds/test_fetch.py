"""Downloads, against real servers on loopback."""

import datetime as dt
import gzip
import logging
import time

import pytest
from servers import Web
from sites import outcomes

CSV = "id\n1\n"
SECRET = "s3cr3t-value"


def download(site, url, *then, **options):
    steps = [{"fetch": {"url": url, "to": "in/a.csv", **options}}, *then]
    site.define({"f": {"trigger": {"schedule": "0 * * * *"}, "steps": steps}})
    site.now = dt.datetime(2025, 3, 4, 0, 30, tzinfo=dt.UTC)


def next_slot(site):
    site.now += dt.timedelta(hours=1)
    return site.project.run()


def test_an_unchanged_download_sets_off_nothing(site, web):
    snapshot = {"sql": {"query": "SELECT * FROM t", "table": "log", "mode": "append"}}
    download(
        site,
        web.serve("/a", CSV, CSV, "id\n2\n"),
        {"load": {"table": "t", "mode": "replace"}},
        snapshot,
    )
    site.run()
    assert outcomes(next_slot(site)) == [("fetch", "unchanged")]
    next_slot(site)
    assert site.rows("SELECT id FROM log") == [(1,), (2,)]


@pytest.mark.parametrize("to", ["in/a.csv", "in/"])
def test_an_edited_fetch_is_loaded_without_waiting_for_the_next_slot(site, web, to):
    report = {"sql": {"query": "SELECT MAX(id) AS id FROM t", "table": "top"}}
    page = "id\n{}\n" if to.endswith("csv") else '[{{"id": {}}}]'
    now = dt.datetime.now(dt.UTC)
    for id in (1, 2):
        url = web.serve("/a", page.format(id)) + f"?v={id}"
        download(site, url, {"load": {"table": "t", "mode": "replace"}}, report, to=to)
        site.now = now
        site.run()
        assert site.rows("SELECT id FROM top") == [(id,)] and site.states() == {"f": "ok"}


def test_a_dropped_table_is_loaded_again_from_an_unchanged_download(local, web):
    download(local, web.serve("/a", CSV), {"load": {"table": "t"}})
    local.run()
    local.project.query("DROP TABLE t")
    next_slot(local)
    assert local.rows() == [(1,)]


@pytest.mark.parametrize(
    ("validator", "condition"),
    [
        ({"ETag": '"v1"'}, "If-None-Match"),
        ({"Last-Modified": "Tue, 04 Mar 2025 00:00:00 GMT"}, "If-Modified-Since"),
    ],
)
def test_requests_are_conditional_while_the_file_is_there(local, web, validator, condition):
    download(local, web.serve("/a", (200, CSV, validator), (304,), CSV))
    local.run()
    assert outcomes(next_slot(local)) == [("fetch", "unchanged")]
    local.remove("in/a.csv")
    next_slot(local)
    assert [request.headers.get(condition) for request in web.requests] == [
        None,
        *validator.values(),
        None,
    ]


def test_transient_failures_are_retried_as_the_server_asks(local, web, no_pauses):
    download(
        local, web.serve("/a", (503,), (429, "", {"Retry-After": 17}), lambda request: None, CSV)
    )
    local.run()
    assert len(no_pauses) == 3 and no_pauses[1] == 17
    assert local.files("in") == {"in/a.csv": CSV.encode()}


@pytest.mark.parametrize(
    ("answer", "words", "requests"),
    [
        ((404, "<html>"), "answered 404 Not Found", 1),
        ((204,), "answered 204", 1),
        ((500,), "answered 500", 5),
        ((429, "", {"Retry-After": 9999}), "left alone for 9999 s", 1),
        ((200, "id\n2", {"Content-Length": 100}), "cut short", 5),
        (lambda request: time.sleep(0.3), "silent for 0.1 s", 5),
        ((302, "", {"Location": "/a"}), "redirects more than", 11),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_leaves_the_earlier_file_alone(local, web, no_pauses, answer, words, requests):
    local.land("in/a.csv", CSV)
    download(local, web.serve("/a", answer), timeout="0.1s" if callable(answer) else "30s")
    assert words in local.trouble()
    assert callable(answer) or len(web.requests) == requests
    assert local.files("in") | local.files(".bqfeed/drafts") == {"in/a.csv": CSV.encode()}


def test_a_large_download_is_published_whole_or_not_at_all(site, web, no_pauses):
    body = b"0123456789abcde\n" * 350_000
    download(site, web.serve("/a", body, body, (200, body[1:], {"Content-Length": len(body)})))
    site.run()
    assert outcomes(next_slot(site)) == [("fetch", "unchanged")]
    assert outcomes(next_slot(site)) == [("fetch", "failed")]
    assert site.files("in") | site.files(".bqfeed/drafts") == {"in/a.csv": body}


def test_secret_headers_do_not_follow_a_redirect_to_another_host(local, web):
    local.write(".env", f"KEY={SECRET}\n")
    with Web("127.0.0.2") as elsewhere:
        web.serve("/b", (302, "", {"Location": elsewhere.serve("/c", CSV)}))
        download(
            local,
            web.serve("/a", (302, "", {"Location": "/b"})),
            headers={"X-Key": "${KEY}", "Accept": "text/csv"},
        )
        local.run()
    assert [request.headers["X-Key"] for request in web.requests] == [SECRET, SECRET]
    assert (elsewhere.requests[0].headers["X-Key"], elsewhere.requests[0].headers["Accept"]) == (
        None,
        "text/csv",
    )


@pytest.mark.parametrize(
    "answer",
    [
        (200, CSV, {"ETag": "1"}),
        (403, SECRET),
        lambda request: None,
        (302, "", {"Location": f"ftp://127.0.0.1/{SECRET}"}),
    ],
)
def test_no_secret_is_shown_logged_or_stored(local, web, no_pauses, monkeypatch, caplog, answer):
    monkeypatch.setenv("KEY", SECRET)
    caplog.set_level(logging.DEBUG)
    download(
        local, web.serve("/a", answer) + "?key=${KEY}", headers={"Authorization": "Bearer ${KEY}"}
    )
    said = [
        local.cli(*command) for command in (["run"], ["status", "--json"], ["history"], ["check"])
    ]
    assert web.requests[0].path == f"/a?key={SECRET}"
    assert SECRET not in f"{said}{caplog.text}"
    assert not [
        path
        for path in local.folder.rglob("*")
        if path.is_file() and SECRET.encode() in path.read_bytes()
    ]


def test_a_missing_secret_is_named(local):
    download(local, "${NOT_SET}")
    assert "NOT_SET is not set" in local.trouble()


def test_variables_fill_the_url_as_text(local, web):
    fetch = {"url": web.serve("/a", CSV) + "?name={name}", "to": "got/{name}.csv"}
    local.define({"f": {"trigger": {"file": "in/{name}"}, "steps": [{"fetch": fetch}]}})
    local.deliver("in/a&b#c@d", "")
    local.run()
    assert [request.path for request in web.requests] == ["/a?name=a%26b%23c%40d"]


def test_each_missed_day_is_fetched_and_loaded(local, web):
    url = web.serve("/a", lambda request: request.send(200, f"day\n{request.path[-10:]}\n"))
    steps = [
        {"fetch": {"url": url + "?day={run_date-1d}", "to": "in/{run_date-1d:%Y%m%d}.csv"}},
        {"load": {"table": "t"}},
    ]
    local.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps}})
    for day in (4, 6):
        local.now = dt.datetime(2025, 3, day, 7, tzinfo=dt.UTC)
        local.run()
    assert local.rows() == [(dt.date(2025, 3, day),) for day in (3, 4, 5)]


def fetching(site, url, **load):
    steps = [{"fetch": {"url": url, "to": "in/a.csv"}}, {"load": {"table": "t", **load}}]
    site.define({"f": {"steps": steps}})


def test_every_member_of_a_gzip_is_kept_and_half_of_one_is_not(local, web, no_pauses):
    members, packed = (
        gzip.compress(b"id\n1\n") + gzip.compress(b"2\n"),
        {"Content-Encoding": "gzip"},
    )
    fetching(local, web.serve("/a", (200, members[:-6], packed)))
    assert "cut short" in local.trouble("f")
    web.serve("/a", (200, members, packed))
    local.run("f")
    assert local.rows() == [(1,), (2,)]


def test_a_file_that_is_being_prepared_is_asked_for_again(local, web, no_pauses):
    fetching(local, web.serve("/a", (202, "", {"Retry-After": 1}), "id\n1\n"))
    local.run("f")
    assert local.rows() == [(1,)]


def test_a_secret_that_a_server_echoes_is_neither_told_nor_stored(local, web, monkeypatch):
    monkeypatch.setenv("KEY", "sk9f3a7c")
    fetching(local, web.serve("/a", "n\nsk9f3a7c\n") + "?k=${KEY}", columns={"n": "INT64"})
    assert '"${KEY}"' in local.trouble("f")
    assert "sk9f3a7c" not in str(local.rows("SELECT detail FROM bqfeed_state.ledger"))


def test_a_key_in_a_one_off_address_is_neither_told_nor_stored(local, web):
    said = local.cli("load", f"{web.url}/missing.csv?api_key=sk9f3a7c", "t")
    stored = local.rows("SELECT detail FROM bqfeed_state.ledger")
    assert "api_key=***" in said.err and "sk9f3a7c" not in f"{said}{stored}"


def asked_after(site, web, *minutes):
    """Whether a service that wakes after each of these times asks the server again."""
    steps = [{"fetch": {"url": f"{web.url}/a", "to": "in/a.csv"}}]
    site.define({"f": {"trigger": {"schedule": "0 0 1 1 *"}, "steps": steps}})
    start = dt.datetime.now(dt.UTC)
    for minute in minutes:
        site.now = start + dt.timedelta(minutes=minute)
        web.requests.clear()
        site.project.wake(feeds=["f"])
        yield bool(web.requests)


def test_an_outage_gets_a_few_quick_tries_and_then_longer_pauses(local, web, no_pauses):
    web.serve("/a", (503,))
    assert list(asked_after(local, web, 0, 0, 0, 3, 5)) == [True, True, True, False, True]


def test_a_long_retry_after_is_left_to_a_later_run(local, web, no_pauses):
    web.serve("/a", (429, "", {"Retry-After": 1200}), CSV)
    assert list(asked_after(local, web, 0, 19, 21)) == [True, False, True]
    assert local.files("in") == {"in/a.csv": CSV.encode()}


def test_a_download_that_never_ends_is_given_up_in_time_to_say_so(local, web):
    def trickle(request):
        request.send(200, "id\n", {"Content-Length": 10**12})
        while True:
            request.wfile.write(b"1\n" * 100_000)
            time.sleep(0.05)

    download(local, web.serve("/a", trickle))
    (result,) = local.project.wake(feeds=["f"], seconds=1.5).results
    assert "ran out of time" in result.problems[0].message and local.files("in") == {}
