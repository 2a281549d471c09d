"""The console in Chromium, served by the real command."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from serving.daemons import until

MARKUP = "<img src=x onerror=document.title=1>"
FOCUSED = "(e => e?.ariaLabel ?? e?.textContent ?? '')(document.querySelector(':focus'))"
RECIPE = {
    "from": "t",
    "table": "u",
    "transforms": [{"derive": {"twice": "qty * 2"}}, {"select": ["name", "twice"]}],
}

GRAPHS = """
    CREATE FUNCTION main.parts(edges ARRAY<STRUCT<source STRING, sink STRING>>)
    RETURNS STRING LANGUAGE js AS r'''
      let parts = [];
      for (const {source, sink} of edges) {
        const touches = (part) => part.includes(source) || part.includes(sink);
        const joined = [source, sink, ...parts.filter(touches).flat()];
        parts = [...parts.filter((part) => !touches(part)), joined];
      }
      return JSON.stringify(parts);''';"""

# The limit only ends a test that would hang.
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("BQFEED_REQUIRE_BROWSER") else pytest.skip)("No chromium.")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@contextmanager
def opened(site, browser):
    """At the link that `serve` prints. No script may fail, and nothing may come from elsewhere."""
    with site.start("serve", "--port", "0") as server:
        try:
            url = re.search(r"http://\S+/", server.stderr.readline())[0]
            link = server.stderr.readline().split()[-1]
            with browser.new_context(base_url=url) as context:
                page, faults, asked = context.new_page(), [], []
                page.on("pageerror", lambda error: faults.append(error))
                page.on(
                    "console", lambda m: faults.extend([m.text] * ("Security Policy" in m.text))
                )
                page.on("request", lambda request: asked.append(request.url))
                page.goto(link)
                page.url_root, page.server = url, server
                yield page
        finally:
            server.terminate()
    assert faults == [] and all(address.startswith(url) for address in asked)


@pytest.fixture
def page(local, browser):
    local.loader(then=[{"recipe": RECIPE}])
    local.deliver("in/a.csv", f"name,qty\nrope,21\n{MARKUP},4\n")
    with opened(local, browser) as page:
        yield page


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def tab_to(page, label):
    for _ in range(60):
        page.keyboard.press("Tab")
        if label in page.evaluate(FOCUSED):
            return
    pytest.fail(f"The keyboard never reaches {label}.")


def test_a_held_file_shows_up_live_and_is_dealt_with_by_keyboard(local, page):
    expect(page.locator("h1")).to_have_text("All is well")
    tab_to(page, "Run now: f")
    local.land(f"in/{MARKUP}.csv", f"name,qty\ntent,{MARKUP}\n")
    expect(page.locator(".node.feed")).to_contain_text("Held")
    expect(page.get_by_role("button", name="Run now")).to_be_focused()
    tab_to(page, "Problems1")
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text(f"tent,{MARKUP}")
    expect(page.locator(".way").last).to_contain_text("max_bad_records: 1")
    expect(page.locator("main img")).to_have_count(0)
    tab_to(page, "Retry")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text(re.compile("did not go through|Started"))
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Skip").click()
    assert local.project.status()[0].state == "held"
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("h1")).to_have_text("No problems")
    page.server.terminate()
    expect(page.get_by_role("alert")).to_contain_text("not answering")


def test_a_slow_count_of_problems_follows_its_page(local, page):
    def as_if_slow(route):
        late = 'id="trouble-count" data-from="/problems/count">'
        route.fulfill(
            body=re.sub(r'id="trouble-count"[^<]*', late, route.fetch().text()),
            content_type="text/html",
        )

    local.land("in/bad.csv", "name,qty\ntent,many\n")
    expect(page.locator(".node.feed")).to_contain_text("Held")
    page.route("**/sql", as_if_slow)
    page.goto("/sql")
    expect(page.locator("#trouble-count[data-from]")).to_have_text("1")


def test_from_run_now_to_a_recipe_a_chart_and_a_download(page):
    page.get_by_role("button", name="Run now").click()
    expect(page.locator(".timeline li")).to_have_count(2)
    page.get_by_role("link", name="Walk through the recipe").click()
    columns = page.locator(".rows th")
    expect(columns).to_have_text(["name", "twice"])
    page.get_by_role("link", name="Source").click()
    expect(columns).to_have_text(["name", "qty", "_source_file"])
    page.get_by_role("link", name="Tables").click()
    page.get_by_role("link", name="main.u").click()
    expect(page.locator(".profile").first).to_contain_text(MARKUP)
    page.get_by_role("link", name="Query this table").click()
    page.get_by_label("Query").press("Control+Enter")
    bars = page.get_by_role("img", name="twice by name").locator("rect")
    expect(bars).to_have_count(2)
    small, large = sorted(bar.bounding_box()["width"] for bar in bars.all())
    assert small / large == pytest.approx(4 / 21, abs=0.01)
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("link", name="Tables").click()
    page.go_back()
    page.get_by_label("Query").fill("SELECT 'not run'")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert "rope,42\n" in Path(download.value.path()).read_text("utf-8")


def test_pages_fit_a_phone_and_follow_the_colour_scheme(local, page):
    local.land(f"in/{'long_' * 20}.csv", f"name,qty\n{'wide ' * 50},x\n")
    expect(page.locator(".node.feed")).to_contain_text("Held")
    page.set_viewport_size({"width": 340, "height": 700})
    run = page.locator(".timeline a").first.get_attribute("href")
    for path in (
        "/",
        "/feeds/f",
        "/runs",
        run,
        "/problems",
        "/tables/main.t",
        "/steps/f/2",
        "/sql",
        "/new",
        "/reports/new",
        "/connections/new",
        "/files/in/a.csv",
    ):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
    for scheme, is_light in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        red = re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert (int(red[0]) > 128) == is_light


def test_a_page_on_another_port_cannot_press_run_now(local, page, web, browser):
    form = (
        f'<form method="post" action="{page.url_root}feeds/f/run?wait=1"><button>Go</button></form>'
    )
    with browser.new_context() as context:
        other = context.new_page()
        other.goto(web.serve("/", (200, form, {"Content-Type": "text/html"})))
        other.get_by_role("button").click()
        expect(other.locator("h1")).to_have_text("Refused")
    assert len({result.run for result in local.project.history()}) == 1


def test_from_an_empty_folder_to_a_scheduled_mailed_report(local, browser, mail_server, web):
    (local.folder / "feeds.yaml").unlink()
    box = mail_server()
    with opened(local, browser) as page:
        page.get_by_label("Link").fill(
            web.serve("/sales.csv", "id;day\n1;01/02/2025\n2;03/04/2025\n")
        )
        press(page, "Fetch it")
        page.locator(".card", has_text="2025-02-01").get_by_role("button").click()
        page.get_by_label("It updates rows").check()
        expect(page.get_by_label("tells one row")).to_have_value("id")
        press(page, "Review")
        expect(page.locator("ins", has_text="0 6 * * *")).to_be_visible()
        press(page, "Save")
        expect(page.locator(".timeline")).to_contain_text("2 rows")
        page.get_by_role("link", name="Add a report").click()
        page.get_by_label("How often").select_option("Every Monday")
        page.get_by_label("Format").select_option("CSV")
        page.get_by_label("Mail addresses").fill("ann@acme.example")
        page.get_by_label("Server", exact=True).fill(box.url)
        page.get_by_label("Sender").fill("reports@acme.example")
        press(page, "Review")
        press(page, "Save")
        expect(page.locator(".lead")).to_contain_text("Monday")
        (message,) = until(lambda: box.messages)
    assert b"1,2025-02-01" in next(message.iter_attachments()).get_payload(decode=True)
    assert local.project.config.feeds["sales_report"].schedule == "0 6 * * 1"


def test_a_dropped_file_is_held_mended_and_taken_back(local, page):
    page.goto("/feeds/f")
    file = {"name": "b.csv", "mimeType": "text/csv", "buffer": b"name,qty\ntent,unknown\n"}
    page.locator("input[type=file]").set_input_files(file)
    page.locator(".way", has_text="null_values").get_by_role("button").click()
    expect(page.locator(".rows")).to_contain_text("NULL")
    press(page, "Save")
    expect(page.locator(".timeline")).to_contain_text("1 row from in/b.csv")
    page.goto("/tables/main.t")
    page.get_by_role("link", name="in/b.csv").last.click()
    press(page, "Take it back")
    expect(page.locator(".plan")).to_contain_text("main.u")
    press(page, "Go ahead")
    expect(page.locator(".timeline")).to_contain_text("Taken back")
    until(lambda: len(local.rows("SELECT * FROM u")) == 2)


def test_a_recipe_of_graphs_is_built_by_pointing(local, browser):
    local.write("functions/graphs.sql", GRAPHS)
    local.define(
        {"f": {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "edges"}}]}},
        functions=["functions/*.sql"],
    )
    local.deliver("in/a.csv", "flow,source,sink\n1,a,b\n1,b,c\n1,x,y\n2,a,b\n")
    with opened(local, browser) as page:

        def on(column, offer):
            page.locator(".rows").get_by_role("link", name=column, exact=True).click()
            page.locator("#offers").get_by_role("button", name=offer).click()

        page.goto("/tables/main.edges")
        press(page, "Prepare it")
        on("source", "Combine with other columns")
        page.get_by_role("checkbox", name="sink").check()
        page.get_by_label("New name").fill("edge")
        press(page, "Add the step")
        expect(page.locator("th.new")).to_contain_text("edge")
        on("edge", "Gather into a list")
        page.get_by_role("checkbox", name="flow").check()
        press(page, "Add the step")
        on("edge_list", "Call main.parts")
        press(page, "Add the step")
        on("parts", "Count its elements")
        for column in ("parts", "edge_list"):
            on(column, re.compile("^Remove$"))
        expect(page.locator(".column")).to_have_text(["flow", "parts_count"])
        page.set_viewport_size({"width": 340, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
        press(page, "Review and save")
        press(page, "Save")
        expect(page.locator(".timeline")).to_contain_text("recipe")
    assert local.rows("SELECT * FROM edges_prepared") == [(1, 2), (2, 1)]


def test_stop_ends_a_query(page):
    page.goto("/sql")
    page.get_by_label("Query").fill("LOOP SELECT 1; END LOOP")
    press(page, "Run")
    press(page, "Stop")
    expect(page.locator(".trouble")).to_contain_text("It was stopped")
