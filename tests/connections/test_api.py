"""Fetches of records, from a server on loopback."""

import base64
import datetime as dt
import json
import shutil
import time
from itertools import count, pairwise
from urllib.parse import parse_qsl, urlsplit

import pytest
from connections.projects import KEYED, cut_short, fetching, ids
from servers import Web
from sites import outcomes

PAGES = {
    "link": {},
    "next": {"pages": {"next": "meta.@odata.nextLink"}},
    "token": {"pages": {"token": "meta.next", "param": "after"}},
    "number": {"pages": {"number": "page"}},
    "offset": {"pages": {"offset": "offset"}},
}
SINCE = {"params": {"since": "{cursor}"}, "cursor": "at"}


def query_of(request):
    return dict(parse_qsl(urlsplit(request.path).query))


def at(minute):
    return f"2025-03-01T10:{minute:02}:00Z"


class Helpdesk:
    """Serves its `records` three to a page, in each style of paging."""

    def __init__(self, web):
        self.web, self.records, self.faults = web, [], {}
        for style in PAGES:
            web.serve(f"/v2/{style}", self._answer)

    def has(self, *rows):
        self.records = [{"id": id, "at": at(minute)} for id, minute in rows]

    def project(self, site, style="link", fetch=(), *then, connection=(), **load):
        own = {"path": style, "records": "data", **PAGES[style], **dict(fetch)}
        fetching(site, {"url": f"{self.web.url}/v2/", **dict(connection)}, own, *then, **load)

    def _answer(self, request):
        style, query = urlsplit(request.path).path.rpartition("/")[2], query_of(request)
        first = int(query.get("offset") or query.get("after") or 3 * int(query.get("page", 1)) - 3)
        if faults := self.faults.get(first // 3 + 1):
            return request.send(*faults.pop(0))
        records = [r for r in self.records if (r.get("at") or "9") >= query.get("since", "")]
        records = (
            [r for r in records if r["id"] >= int(query["from"])] if "from" in query else records
        )
        token = first + 3 if first + 3 < len(records) else None
        onward = token and f"/v2/{style}?after={token}&since={query.get('since', '')}"
        meta = {"token": {"next": token}, "next": {"@odata.nextLink": onward}}.get(style, {})
        body = json.dumps({"data": records[first : first + 3], "meta": meta}, indent=1)
        return request.send(
            200, body, {"Link": f'<{onward}>; rel="next"'} if onward and style == "link" else {}
        )


@pytest.fixture
def desk(web):
    return Helpdesk(web)


@pytest.mark.parametrize("style", PAGES)
def test_all_pages_are_one_delivery(local, desk, style):
    desk.project(local, style, mode="replace")
    for size in (20, 12, 20):
        desk.has(*((id, 1) for id in range(size)))
        local.run("f")
        assert ids(local) == list(range(size))
    assert ("fetch", "unchanged") in outcomes(local.run("f"))
    assert len(local.files("in")) == 3


def test_a_delivery_can_be_undone(site, desk):
    desk.project(site, mode="replace")
    for rows in ([(1, 1), (2, 1)], [(1, 1), (3, 1)]):
        desk.has(*rows)
        site.run("f")
    site.project.undo(max(site.files("in")))
    site.run("f")
    assert ids(site) == [1, 2]


def test_snapshots_of_one_day_each_make_versions(site, desk):
    desk.project(site, **KEYED | {"mode": "history", "snapshot": True})
    for rows in ([(1, 1), (2, 1)], [(1, 2), (2, 1)], [(2, 1)]):
        desk.has(*rows)
        site.run("f")
    assert site.rows("SELECT id, valid_to IS NULL FROM t") == [(1, False), (1, False), (2, True)]


def test_an_empty_delivery_is_held(local, desk):
    desk.project(local, mode="replace")
    desk.has((1, 1))
    local.run("f")
    desk.has()
    assert "allow_shrink" in local.trouble("f")
    desk.has((2, 1))
    assert local.run("f").ok and ids(local) == [2]


def test_numbers_land_as_they_were_written(local, web):
    web.serve(
        "/a", '[{"id": 9007199254740993,\r\n "price": 0.10000000000000000001, "note": "a b"}]'
    )
    fetching(local, {"url": web.url}, {"path": "a"}, columns={"price": "STRING"})
    local.run("f")
    assert local.rows() == [(9007199254740993, "0.10000000000000000001", "a b")]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((500,), "answered 500"),
        ((404,), "answered 404"),
        ((200, '{"error": "quota"}'), "quota"),
        ((200, '{"data": [], "errors": [{"message": "denied"}]}'), "denied"),
        ((200, '{"items": []}'), "records: items"),
        ((200, '{"data": [{"id": 1}'), "whole JSON"),
        ((200, "<html>Sign in</html>"), "whole JSON"),
        ((200, '{"data": []}', {"Content-Length": 99}), "cut short"),
    ],
)
def test_a_bad_page_lands_nothing_and_moves_no_cursor(local, desk, no_pauses, fault, words):
    desk.project(local, "number", SINCE)
    desk.has(*((id, 30 - id) for id in range(10)))
    desk.faults[3] = [fault] * 9
    assert words in local.trouble("f")
    assert local.files("in") == {}
    desk.faults.clear()
    local.run("f")
    assert ids(local) == list(range(10))


@pytest.mark.parametrize(
    "first",
    [
        '{"data": [{"id": 1, "meta": {"next": "x"}}], "meta": {"next": "b"}}',
        '{"meta": {"next": "b"}, "data": [{"id": 1, "meta": {"next": "x"}}]}',
        '{"data": [{"id": 1}], "meta": {"next": "b"}, "last": {"meta": {"next": "x"}}}',
        '{"data": [{"id": 1}], "meta": {"next": "b"}, "kind": "meta"}',
    ],
)
def test_a_token_is_not_taken_from_a_key_of_its_name_elsewhere(local, web, first):
    web.serve("/a", first, '{"data": [{"id": 2}]}')
    fetching(local, {"url": web.url}, {"path": "a", "records": "data", **PAGES["token"]})
    local.run("f")
    assert [query_of(request) for request in web.requests] == [{}, {"after": "b"}]


def test_a_page_is_tried_again_by_itself(local, desk, no_pauses):
    desk.project(local, "token")
    desk.has(*((id, 1) for id in range(9)))
    desk.faults[2] = [(429, "", {"Retry-After": "7"})]
    local.run("f")
    assert (no_pauses, [query_of(r).get("after") for r in desk.web.requests]) == (
        [7],
        [None, "3", "3", "6"],
    )


@pytest.mark.parametrize("pages", [{"number": "p"}, {"token": "meta.next", "param": "p"}])
def test_a_parameter_that_the_server_ignores_is_noticed(local, desk, pages):
    desk.project(local, "token", {"pages": pages})
    desk.has(*((id, 1) for id in range(9)))
    assert local.trouble("f") and local.files("in") == {}


@pytest.mark.parametrize("to", ["in/", "in/a.json"])
def test_a_first_page_is_not_taken_for_all(local, web, to):
    web.serve("/a", json.dumps({"results": [{"id": 1}], "next": f"{web.url}/b"}))
    web.serve("/b", json.dumps({"results": [{"id": 2}], "next": None}))

    def define(**keys):
        own = {"records": "results"} if to == "in/" or "next" in keys.get("pages", ()) else {}
        fetch = {"url": f"{web.url}/a", "to": to, **own, **keys}
        load = {"table": "t", "mode": "replace", **({} if own else {"records": "results"})}
        local.define({"f": {"steps": [{"fetch": fetch}, {"load": load}]}})

    define()
    assert "pages: {next: next}" in local.trouble("f")
    for pages, want in (({"most": 1}, [1]), ({"next": "next"}, [1, 2])):
        define(pages=pages)
        local.run("f")
        assert ids(local) == want


def test_a_plain_download_follows_link_headers(local, web):
    web.serve("/a", (200, '[{"id": 1}]', {"Link": '</b>; rel="next"'}))
    web.serve("/b", '[{"id": 2}]')
    assert local.cli("load", f"{web.url}/a", "t").status == 0
    assert ids(local) == [1, 2]


@pytest.mark.parametrize("load", [{}, KEYED], ids=["append", "merge"])
def test_rows_at_the_cursor_are_neither_lost_nor_doubled(site, desk, load):
    desk.project(site, "link", SINCE, **load)
    rows = [(1, 1), (2, 2)]
    for more in ([], [(3, 2)], [], [(4, 3)]):
        desk.has(*(rows := rows + more))
        site.run("f")
        for path in site.files("in"):
            site.remove(path)
    assert ids(site) == [1, 2, 3, 4]
    assert [query_of(r).get("since") for r in desk.web.requests] == [None, at(2), at(2), at(2)]


def test_lookback_finds_late_rows_and_counts_those_that_are_alike(local, desk):
    desk.project(local, "link", SINCE | {"lookback": "10m"})
    rows = [(1, 1), (2, 25), (3, 30)]
    for more in ([], [(4, 22), (2, 25)], [(5, 34)], []):
        desk.has(*(rows := rows + more))
        local.run("f")
    assert (ids(local), query_of(desk.web.requests[-1])["since"]) == ([1, 2, 2, 3, 4, 5], at(24))


def test_a_row_that_is_dated_ahead_or_not_at_all_hides_no_others(local, desk):
    desk.project(local, "link", SINCE)
    odd = [{"id": 8, "at": "2999-01-01T00:00:00Z"}, {"id": 9, "at": None}]
    for rows in ([(1, 1)], [(1, 1), (2, 2)], [(1, 1), (2, 2), (3, 3)]):
        desk.has(*rows)
        desk.records += odd
        local.run("f")
    assert ids(local) == [1, 2, 3, 8, 9]


@pytest.mark.parametrize(
    "values",
    [
        (9, 10),
        ("9", "10"),
        ("2025-03-01T12:00:00+02:00", "2025-03-01T10:30:00.5Z"),
        ("01H0", "01HA"),
    ],
)
def test_a_cursor_goes_by_its_values_own_order(local, web, values):
    web.serve(
        "/a", json.dumps([{"id": n, "v": {"n": value}} for n, value in enumerate(values)][::-1])
    )
    fetching(
        local, {"url": web.url}, {"path": "a?from={cursor}", "cursor": "v.n", "start": values[0]}
    )
    local.run("f")
    local.run("f")
    assert (ids(local), query_of(web.requests[-1])) == ([0, 1], {"from": str(values[1])})


@pytest.mark.parametrize(
    ("record", "words"), [({"at": "03/01/2025"}, "no order"), ({"At": 1}, 'match: "At"')]
)
def test_a_cursor_that_cannot_be_followed_is_refused(local, web, record, words):
    web.serve("/a", json.dumps([record]))
    fetching(local, {"url": web.url}, {"path": "a", "cursor": "at"})
    assert words in local.trouble("f")


def test_an_earlier_start_brings_only_the_rows_before(local, desk):
    desk.has((1, 1), (2, 5), (3, 7), (4, 9))
    for start, want in ((5, [2, 3, 4]), (0, [1, 2, 3, 4]), (0, [1, 2, 3, 4])):
        desk.project(local, "link", SINCE | {"start": at(start)})
        local.run("f")
        assert ids(local) == want


def from_id(least):
    return SINCE | {"params": SINCE["params"] | {"from": least}}


def test_an_edit_outdates_the_rows_behind_the_cursor_until_they_are_fetched_again(site, desk):
    report = {"sql": {"query": "SELECT COUNT(*) AS n FROM t", "table": "total"}}
    desk.has((1, 1), (2, 2), (3, 3))
    for least in ("3", "1"):
        desk.project(site, "link", from_id(least), report, **KEYED)
        site.run("f")
    desk.has((1, 1), (2, 2), (3, 3), (4, 4))
    site.run("f")
    assert (ids(site), site.states()) == ([3, 4], {"f": "outdated"})
    desk.faults[1] = [(404,)]
    assert not site.project.redo().ok
    site.run("f")
    assert site.states() == {"f": "outdated"} and site.project.redo().ok
    assert (ids(site), site.states()) == ([1, 2, 3, 4], {"f": "ok"})
    assert site.rows("SELECT n FROM total") == [(4,)]
    assert ("fetch", "unchanged") in outcomes(site.run("f"))


@pytest.mark.parametrize("command", ["redo", "skip"])
def test_an_edit_of_a_daily_fetch_stays_outdated_from_day_to_day(local, desk, command):
    desk.has((1, 1), (2, 2))
    local.now = dt.datetime.now(dt.UTC) - dt.timedelta(days=5)
    for least in ("2", "2", "1", "1"):
        fetch = from_id(least)
        fetch["params"]["day"] = "{run_date}"
        desk.project(local, "link", fetch, trigger={"schedule": "0 0 * * *"}, **KEYED)
        local.now += dt.timedelta(days=1)
        local.run()
        assert local.states() == {"f": "ok" if least == "2" else "outdated"}
    getattr(local.project, command)()
    local.now += dt.timedelta(days=1)
    local.run()
    assert (ids(local), local.states()) == ([1, 2] if command == "redo" else [2], {"f": "ok"})


def test_rows_that_were_appended_are_not_fetched_again(local, desk):
    desk.has((1, 1), (2, 2))
    for least in ("2", "1"):
        desk.project(local, "link", from_id(least))
        local.run("f")
    said = local.cli("redo", "--yes")
    assert said.status == 1 and "would double the rows of t" in said.err
    local.project.skip("f")
    local.run("f")
    assert (ids(local), local.states()) == ([2], {"f": "ok"})


@pytest.mark.parametrize("answer", ["rename", "drop", "retry"])
def test_a_fetch_under_another_name_appends_nothing_twice_unasked(site, desk, answer):
    desk.has((1, 1), (2, 2))
    desk.project(site, "link", SINCE)
    site.run("f")
    desk.has((1, 1), (2, 2), (3, 3))
    desk.project(site, "token", SINCE)
    for _ in range(2):
        assert "may have its rows already, from in/link-*.jsonl" in site.trouble("f")
    if answer == "rename":
        store = site.project.store
        for blob in list(store.list("in/")):
            store.move(blob, blob.path.replace("link", "token"))
    elif answer == "drop":
        site.project.query("DROP TABLE t")
    else:
        site.project.retry("f")
    site.run("f")
    assert ids(site) == ([1, 1, 2, 2, 3] if answer == "retry" else [1, 2, 3])
    assert site.states() == {"f": "ok"}


def test_another_cursor_with_no_files_to_go_by_appends_nothing_twice(local, desk):
    desk.has((1, 1), (2, 2))
    desk.project(local, "link", SINCE)
    local.run("f")
    shutil.rmtree(local.folder / "in")
    desk.project(local, "link", {"cursor": "id"})
    assert "may have its rows already" in local.trouble("f") and ids(local) == [1, 2]


def test_a_merge_takes_a_fetch_under_another_name(local, desk):
    desk.has((1, 1), (2, 2))
    for style in ("link", "token"):
        desk.project(local, style, SINCE, **KEYED)
        local.run("f")
    assert ids(local) == [1, 2]


def test_an_edit_that_leaves_no_rows_behind_outdates_nothing(local, desk):
    desk.has((1, 1))
    mended = from_id("1") | {"lookback": "5m", "timeout": "9s", "pages": {"most": 7}}
    # The first finds no row, and the last asks for the same as the one before.
    for fetch in (from_id("9"), from_id("1"), mended):
        desk.project(local, "link", fetch)
        local.run("f")
        assert local.states() == {"f": "ok"}
    assert ids(local) == [1]


def test_a_new_warehouse_goes_on_from_the_landed_files(local, desk):
    desk.project(local, "link", SINCE)
    desk.has((1, 1), (2, 2))
    local.run("f")
    (local.folder / ".bqfeed").rename(local.folder / "gone")
    desk.has((1, 1), (2, 2), (3, 2))
    local.run("f")
    assert ids(local) == [1, 2, 3]


def test_a_kill_at_any_instant_loses_and_doubles_nothing(site, desk):
    desk.project(site, "link", SINCE)
    desk.has((0, 0))
    site.run("f")
    for instant in count(2, 2) if site.is_cloud else count(1):
        desk.records.append({"id": len(desk.records), "at": at(len(desk.records) // 2)})
        with cut_short(site, instant) as was_cut:
            site.project.run("f")
        if not was_cut():
            break
        desk.records.append({"id": len(desk.records), "at": at(len(desk.records) // 2)})
        site.run("f")
    site.run("f")
    assert instant > 5 and ids(site) == list(range(len(desk.records)))


def test_two_workers_at_once_land_a_row_once(site, desk, no_pauses):
    desk.project(site, "link", SINCE)
    desk.has((1, 1), (2, 2))

    def after_a_rival(request):
        assert site.start("run", "f").wait() == 0
        desk.has((1, 1), (2, 2), (3, 3))
        desk._answer(request)

    desk.web.serve("/v2/link", after_a_rival, desk._answer)
    site.run("f")
    site.run("f")
    assert ids(site) == [1, 2, 3]


def test_a_day_that_is_fetched_again_is_the_same_file(local, desk):
    fetch = {"params": {"day": "{run_date-1d:%Y%m%d}"}}
    desk.project(local, "link", fetch, trigger={"schedule": "0 6 * * *"}, on_rewrite="replace")
    local.now = dt.datetime(2025, 3, 2, 7, tzinfo=dt.UTC)
    for rows in ([(1, 1)], [(2, 1)]):
        desk.has(*rows)
        local.run("f", force=True)
    assert (ids(local), list(local.files("in"))) == ([2], ["in/link-2025-03-02.jsonl"])
    assert query_of(desk.web.requests[0]) == {"day": "20250301"}


def test_later_steps_run_only_when_there_are_new_rows(site, desk):
    log = {"sql": {"query": "SELECT COUNT(*) AS n FROM t", "table": "log", "mode": "append"}}
    desk.project(site, "link", SINCE, log, trigger={"schedule": "0 * * * *"})
    for hour, size in enumerate((1, 1, 2)):
        site.now = dt.datetime(2025, 3, 2, hour, tzinfo=dt.UTC)
        desk.has(*((id, id) for id in range(size)))
        site.run()
    assert (site.rows("SELECT n FROM log"), site.states()) == ([(1,), (2,)], {"f": "ok"})


def test_a_post_takes_its_token_in_the_body(local, web):
    def answer(request):
        after = json.loads(request.body)["variables"]["after"]
        page = {
            "nodes": [{"id": int(after or 1)}],
            "pageInfo": {"endCursor": None if after else "2"},
        }
        request.send(200, json.dumps({"data": {"orders": page}}))

    web.serve("/graphql", answer)
    body = {
        "query": "{orders {nodes {id}}}",
        "variables": {"after": None, "first": 5, "shop": "{shop}"},
    }
    pages = {"token": "data.orders.pageInfo.endCursor", "param": "variables.after"}
    fetch = {"path": "graphql", "method": "POST", "body": body, "records": "data.orders.nodes"}
    fetching(local, {"url": web.url}, fetch | {"pages": pages}, trigger={"file": "go/{shop}.txt"})
    local.deliver('go/"${HOME}.txt', "go")
    assert ids(local) == [1, 2]
    body["variables"] |= {"after": "2", "shop": '"${HOME}'}
    assert json.loads(web.requests[1].body) == body
    assert web.requests[1].headers["Content-Type"] == "application/json"


def test_rate_spaces_the_requests(local, desk, monkeypatch):
    asked, real = [], time.sleep
    monkeypatch.setattr("time.sleep", lambda s: asked.append(time.monotonic() + s) or real(s))
    desk.project(local, "number", connection={"rate": "1200/m"})
    desk.has(*((id, 1) for id in range(9)))
    local.run("f")
    assert len(desk.web.requests) == 4
    assert min(later - first for first, later in pairwise(asked[-4:])) > 0.049


@pytest.mark.parametrize("takes_header", [True, False])
@pytest.mark.parametrize("refresh", [{}, {"refresh_token": "${REFRESH}"}])
def test_oauth_gets_a_token_and_another_once_that_is_refused(
    local, desk, monkeypatch, takes_header, refresh
):
    tokens, pair = (f"token-{n}" for n in count()), base64.b64encode(b"app:hush%2Fhush").decode()

    def grant(request):
        form = dict(parse_qsl(request.body.decode()))
        assert form["grant_type"] == ("refresh_token" if refresh else "client_credentials")
        by_header = request.headers["Authorization"] == f"Basic {pair}"
        is_known = by_header if takes_header else form.get("client_secret") == "hush/hush"
        request.send(
            *(
                (200, json.dumps({"access_token": next(tokens), "expires_in": "3600"}))
                if is_known
                else (401,)
            )
        )

    monkeypatch.setenv("CLIENT", "hush/hush")
    monkeypatch.setenv("REFRESH", "made-up-refresh")
    oauth = {
        "token_url": desk.web.serve("/token", grant),
        "client_id": "app",
        "client_secret": "${CLIENT}",
    }
    desk.project(local, "token", connection={"oauth": oauth | refresh})
    desk.has(*((id, 1) for id in range(7)))
    desk.faults[2] = [(401,)]
    local.run("f")
    used = [r.headers["Authorization"][-1] for r in desk.web.requests if "/v2/" in r.path]
    assert (used, len(ids(local))) == (["0", "0", "1", "1"], 7)
    assert not any(b"token-1" in f.read_bytes() for f in local.folder.rglob("*") if f.is_file())


def test_no_secret_follows_a_next_page_to_another_host(local, web, monkeypatch):
    monkeypatch.setenv("KEY", "made/up&key")
    with Web("127.0.0.2") as other:
        web.serve("/a", (200, '[{"id": 1}]', {"Link": '</b>; rel="next"'}))
        web.serve("/b", (200, '[{"id": 2}]', {"Link": f'<{other.serve("/c", "[]")}>; rel="next"'}))
        url = web.url.replace("//", "//me:${KEY}@") + "?key=${KEY}"
        fetching(local, {"url": url, "headers": {"X-Key": "${KEY}"}}, {"path": "a"})
        local.run("f")
    login = "Basic " + base64.b64encode(b"me:made/up&key").decode()
    assert [
        (query_of(r), r.headers["X-Key"], r.headers["Authorization"]) for r in web.requests
    ] == [({"key": "made/up&key"}, "made/up&key", login)] * 2
    (last,) = other.requests
    assert (last.path, last.headers["X-Key"], last.headers["Authorization"]) == ("/c", None, None)


def test_https_needs_a_certificate_that_is_trusted(local, authority):
    with Web(tls=authority.context) as web:
        web.serve("/a", '[{"id": 1}]')
        fetching(local, {"url": web.url, "ca": authority.stranger}, {"path": "a"})
        assert "not trusted" in local.trouble("f")
        fetching(local, {"url": web.url, "ca": authority.text}, {"path": "a"})
        local.run("f")
    assert ids(local) == [1]


def test_check_and_doctor_try_the_connection(local, desk, monkeypatch):
    desk.project(local, connection={"headers": {"X-Key": "${KEY}"}})
    said = local.cli("check")
    assert (said.status, "KEY is not set" in said.err) == (0, True)
    monkeypatch.setenv("KEY", "made-up")
    assert "connections work: c" in local.cli("check").out
    assert local.cli("doctor").status == 0
    desk.faults[1] = [(403,)] * 2
    for command, status in (("check", 2), ("doctor", 1)):
        said = local.cli(command)
        assert (said.status, "answered 403" in said.out + said.err) == (status, True)
    assert local.files("in") == {}


def test_an_environment_overrides_keys_of_a_connection(local, desk):
    local.environment["connections"] = {"c": {"url": f"{desk.web.url}/v2"}}
    connection = {"url": "https://api.example/", "headers": {"X-App": "bq"}}
    fetching(local, connection, {"path": "link", "records": "data"})
    local.run("f")
    assert desk.web.requests[0].headers["X-App"] == "bq"
