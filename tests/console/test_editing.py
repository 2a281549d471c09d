"""What the console changes in a project, and what it never does."""

import html
import io
import json
import re

import pytest
from console.clients import PAGE, answered, console, sent, words
from feeds.steps import DAILY, export, land_days
from serving.daemons import until

from bqfeed.editing.offers import offers_for
from bqfeed.editing.proposals import Proposal
from bqfeed.editing.recipes import Draft
from bqfeed.errors import ConfigError
from bqfeed.spec.editing import Text, add_edit, step_in

KEPT = """\
# Ours.
feeds:
    f:   # the first
        trigger: { file: "in/*" }

        steps:
        -   load:
                table: t     # raw
                columns: { n: INT64 }
"""


@pytest.fixture
def editor(site):
    with console(site) as client:
        client.get(client.link)
        yield client


def dropped(client, name, content):
    return sent(client, "/new", file=(io.BytesIO(content.encode()), name))


def saved(client, review):
    assert review.request.path.startswith("/changes/"), words(review)
    return sent(client, review.request.path)


def remedies(client):
    found = re.findall(
        r'name="work" value="(.*?)".*? name="remedy" value="(.*?)"', client.get("/problems").text
    )
    return [{"work": work, "remedy": html.unescape(remedy)} for work, remedy in found]


def test_editing_needs_the_link_even_on_this_computer(local):
    with console(local) as client:
        for address in (
            "/new",
            "/recipes",
            "/reports/new",
            "/connections/new",
            "/changes/x",
            "/feeds/f/undo",
            "/feeds/f/files",
        ):
            assert client.post(address).status_code == 401
        assert client.get("/?token=guess").status_code == 401
        assert client.get(client.link).location == "/"
        assert client.get("/new").status_code == 200


def test_a_dropped_file_becomes_a_feed_once_its_doubt_is_answered(site, editor):
    doubt = dropped(editor, "../Sales 2025.csv", "id,day\n1,01/02/2025\n2,03/04/2025\n")
    assert all(day in words(doubt) for day in ("Which is right?", "2025-02-01", "2025-01-02"))
    shape = sent(editor, doubt.request.path, reading="0")
    assert "id whole number day date" in words(shape) and 'value="sales"' in shape.text
    review = sent(editor, shape.request.path, name="t", way="merge", key="id")
    assert "+ primary_key: id" in words(review) and site.project.config.feeds == {}
    saved(editor, review)
    until(lambda: editor.daemon.heard.done("load"))
    sent(editor, "/feeds/t/files", file=(io.BytesIO(b"id,day\n3,05/06/2025\n"), "Sales 2026.csv"))
    until(lambda: len(editor.daemon.heard.done("load")) == 2)
    assert (len(site.rows()), list(site.files("landing/t"))) == (
        3,
        ["landing/t/Sales 2025.csv", "landing/t/Sales 2026.csv"],
    )


def test_an_api_is_added_with_its_token_and_asked_about_its_pages(local, web):
    web.serve("/v1/tickets", json.dumps({"data": [{"id": 1}], "next": f"{web.url}/v1/more"}))
    web.serve("/v1/more", json.dumps({"data": [{"id": 2}], "next": None}))
    local.write(".env", "DESK_PASSWORD=an-older-secret\n")
    with console(local) as client:
        client.get(client.link)
        saved(
            client,
            sent(
                client,
                "/connections/new",
                kind="https",
                name="desk",
                server=f"{web.url}/v1",
                password="it's #1",
            ),
        )
        page = sent(client, "/new", connection="desk", what="tickets")
        for _ in range(2):
            page = sent(client, page.request.path, reading="0")
        saved(client, sent(client, page.request.path, name="t", way="replace", every="hour"))
        until(lambda: client.daemon.heard.done("load"))
    assert local.rows("SELECT id FROM t") == [(1,), (2,)]
    assert {request.headers["Authorization"] for request in web.requests} == {"Bearer it's #1"}
    assert "#1" not in (local.folder / "feeds.yaml").read_text()


def test_a_remedy_shows_its_effect_and_keeps_the_layout(local):
    local.write("feeds.yaml", KEPT)
    local.refuse("in/a.csv", "id,n\n1,2\n2,none\n")
    with console(local) as client:
        client.get(client.link)
        remedy = next(each for each in remedies(client) if "null_values" in each["remedy"])
        review = sent(client, "/feeds/f/remedy", **remedy)
        assert "n whole number 1 2 2 NULL" in words(review) and "Work due f: load" in words(review)
        local.write("feeds.yaml", f"{KEPT}# Theirs.\n")
        assert "has been edited since" in words(saved(client, review))
        local.write("feeds.yaml", KEPT)
        saved(client, review)
        until(lambda: client.daemon.heard.done("load"))
    assert (local.folder / "feeds.yaml").read_text() == f"{KEPT}{' ' * 16}{remedy['remedy']}\n"


def test_a_remedy_that_is_a_command(local):
    local.loader()
    local.deliver("in/a.csv", "id\n1\n")
    local.refuse("in/b.csv", "id\n1\n")
    with console(local) as client:
        client.get(client.link)
        asking = sent(client, "/feeds/f/remedy", **remedies(client)[0])
        assert "no table changes" in words(asking) and local.states() == {"f": "held"}
        sent(client, asking.request.path, page="feed")
        until(lambda: local.states() == {"f": "ok"})


def test_undo_and_redo_show_what_they_will_change(site):
    site.loader(DAILY, [export("{day}", "SELECT n FROM t WHERE day = @day")])
    land_days(site, 1, 2)
    site.run()
    with console(site) as client:
        client.get(client.link)
        assert "out/2025-03-02.csv" in words(client.get("/files/in/20250302.csv"))
        for action, days in (("undo", 1), ("redo", 2)):
            asking = sent(client, f"/feeds/f/{action}", path="in/20250302.csv")
            assert "out/2025-03-02.csv" in words(asking) and len(site.rows()) != days
            assert client.post(asking.request.path).status_code == 202
            # Only listed: a report may go while it is read.
            until(lambda days=days: len(list(site.project.store.list("out/"))) == days)
            until(lambda: not client.daemon.activity.running)


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"python": {"call": "code:f", "from": "t", "table": "u"}}, "python step"),
        ({"fetch": {"url": "https://other.example/?k=${KEY}", "to": "a.csv"}}, "secret"),
        (
            {"fetch": {"url": "https://other.example/", "headers": {"K": "${KEY}"}, "to": "a.csv"}},
            "secret",
        ),
        ({"fetch": {"url": "https://other.example/", "to": "code.py"}}, "write code.py"),
        ({"export": {"from": "t", "to": "elsewhere/a.csv"}}, "write elsewhere"),
        ({"export": {"from": "t", "to": "../a.csv"}}, "not a path inside"),
    ],
)
def test_what_no_change_may_do(local, tmp_path, step, said):
    local.write("code.py", "def f(batch): ...")
    local.define(
        {"f": {"steps": [{"fetch": {"url": "https://ours.example/?k=${KEY}", "to": "b.csv"}}]}}
    )
    (local.folder / "elsewhere").symlink_to(tmp_path)
    proposal = Proposal.on(local.project, "")
    proposal.add("feed", "g", {"steps": [step]})
    with pytest.raises(ConfigError, match=said):
        proposal.carry_out(local.project)
    assert list(local.project.config.feeds) == ["f"]


def test_forms_take_no_secret_and_no_file_of_code(local, web, monkeypatch):
    monkeypatch.setenv("KEY", "made-up")
    with console(local) as client:
        client.get(client.link)
        assert sent(client, "/new", link=f"{web.url}/${{KEY}}").status_code == 400
        assert (
            sent(
                client, "/connections/new", kind="https", name="c", server=web.url, user="${KEY}"
            ).status_code
            == 400
        )
        shape = dropped(client, "a.py", "id\n1\n")
        assert "cannot write" in words(sent(client, shape.request.path, name="t", way="append"))
    assert web.requests == []


@pytest.mark.parametrize(
    ("edit", "line"),
    [("columns: {m: DATE}", "columns: {n: INT64, m: DATE}"), ("skip_rows: 2", "skip_rows: 2")],
)
def test_an_edit_respells_no_other_line(edit, line):
    text = Text(KEPT)
    with text.editing() as document:
        add_edit(step_in(document, "f", 0), edit)
    assert [each.strip() for each in text.text.splitlines() if each not in KEPT.splitlines()] == [
        line
    ]


def test_every_whole_offer_works_on_its_column(local):
    local.write("f.sql", "CREATE FUNCTION main.twice(n FLOAT64) AS (n * 2);")
    local.define({}, functions=["f.sql"])
    local.project.query("""
        CREATE TABLE t AS SELECT n, n / 3 AS `order`, IF(n > 1, " it's-7", NULL) AS note,
          CAST(n AS STRING) AS digits,
          n > 3 AS big, TIMESTAMP_SECONDS(n) AS `at`, [n] AS list, STRUCT(n AS part) AS record,
          '{"a": 1}' AS object, JSON '[1, 2]' AS doc
        FROM UNNEST(GENERATE_ARRAY(1, 12)) AS n""")
    project = local.project
    draft = Draft(project, "t")
    preview, labels = draft.preview(project, []), set()
    for column in preview.columns:
        for offers in offers_for(preview, column.name, project.config.functions).values():
            for offer in offers:
                is_new, _ = (
                    offer.label not in labels or column.name == "order",
                    labels.add(offer.label),
                )
                if is_new and (
                    not offer.is_open or offer.entry.kind in ("derive", "group", "split")
                ):
                    assert draft.preview(project, [offer.entry]).row_count, offer
    assert {
        "Read as whole numbers",
        "Call main.twice…",
        "Make a column of each key",
        "Add its month",
    } <= labels


def test_a_saved_recipe_is_edited_reordered_and_keeps_its_comments(site):
    site.define("""
        feeds:
          f:
            trigger: {file: in/*}
            steps:
              - load: {table: t}
              - recipe:
                  from: t
                  table: u
                  transforms:
                    - derive: {twice: n * 2}   # why not
                    - filter: n > 1
    """)
    site.deliver("in/a.csv", "n\n1\n2\n3\n")
    with console(site) as client:
        client.get(client.link)
        address = sent(client, "/recipes", feed="f", step="recipe").request.path
        assert (
            "n &gt; 1</textarea>"
            in answered(client, client.get(f"{address}?at=1&edit", headers=PAGE)).text
        )
        refused = sent(
            client, address, action="replace", at=1, kind="filter", **{"option-conditions": "m > 2"}
        )
        assert refused.status_code == 400 and "m &gt; 2</textarea>" in refused.text
        sent(
            client, address, action="replace", at=1, kind="filter", **{"option-conditions": "n > 2"}
        )
        assert "twice whole number · new" in words(sent(client, address, action="swap", at=0))
        sent(client, address, action="remove", at=0)
        assert "1 row," in words(sent(client, address, action="back"))
        saved(client, sent(client, address, action="save"))
        until(lambda: client.daemon.heard.done("recipe"))
    assert site.rows("SELECT twice FROM u") == [(6,)]
    assert "# why not" in (site.folder / "feeds.yaml").read_text()
