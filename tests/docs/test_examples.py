"""Every fenced block in the manual is run, or checked as far as it can be offline.

A `console` block is played, with the files before it. Any other needs a test marked `examples`.
"""

import json
import re
import shlex
import tomllib
from urllib.parse import urlsplit

import msgspec
import pytest
from docs.transcripts import PAGES, ROOT, blocks, play, played, scenes
from serving.daemons import serving

from bqfeed.cli.arguments import parser
from bqfeed.console.app import create_app
from bqfeed.function.workflows import tallies
from bqfeed.gcp.events import read_call

# tests/recipes runs every block of these, and fails on one that it does not know.
RUN_ELSEWHERE = ("docs/functions.md", "docs/python-step.md", "docs/recipes.md", "docs/sql.md")
SCENES = [scene for scene in scenes() if scene[0] not in RUN_ELSEWHERE]
PLAYED = {(page, block) for page, _, text in SCENES for block in played(text)}
OTHERS = [
    (page, block)
    for page, text in PAGES.items()
    for block in blocks(text)
    if page not in RUN_ELSEWHERE and (page, block) not in PLAYED
]
CLAIMED = set()


def examples(language, page=None):
    """Gives a test, as `example`, the text of each such block that is not played."""
    found = [(p, block) for p, block in OTHERS if block.language == language and page in (p, None)]
    assert found, f"{page} has no {language} block."
    CLAIMED.update(found)
    return pytest.mark.parametrize("example", [pytest.param(b.body, id=p) for p, b in found])


def first(language, page):
    return next(block.body for block in blocks(PAGES[page]) if block.language == language)


@pytest.fixture(autouse=True)
def no_account(monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda *_: pytest.fail("It asked for credentials."))


def test_no_block_is_left_out():
    # A drawing, which has arrows, is no example.
    left = [(p, b) for p, b in OTHERS if not (b.language == "text" and "→" in b.body)]
    assert [each for each in left if each not in CLAIMED] == []


@pytest.mark.parametrize("scene", [pytest.param(s, id=f"{p}: {title}") for p, title, s in SCENES])
def test_commands_print_what_the_page_shows(local, web, monkeypatch, scene):
    local.folder.joinpath("feeds.yaml").unlink()
    monkeypatch.chdir(local.folder)
    commands = list(play(scene, local, web))
    assert commands
    for command, shown, printed in commands:
        assert [line.rstrip() for line in printed.splitlines()] == shown.splitlines(), command


@examples("yaml")
def test_a_project_passes_check_and_deploys(local, example):
    local.write("feeds.yaml", example)
    said = local.cli("check")
    assert said.status == 0, said.out + said.err
    local.write(
        "feeds.yaml",
        example if "environments:" in example else example + first("yaml", "docs/deploy.md"),
    )
    said = local.cli("deploy", "--env", "prod")
    assert (said.status, "Warning" in said.err) == (0, False), said.err


@examples("sh")
def test_shell_commands_name_what_exists(local, example):
    for line in example.replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["bqfeed", *arguments]:
                assert parser().parse_args(arguments).command
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["pip", "install", package]:
                project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
                assert package in [f".[{extra}]" for extra in project["optional-dependencies"]]
            case ["curl", "-X", "POST", url]:
                local.define({"orders": {"steps": [{"sql": {"query": "SELECT 1", "table": "t"}}]}})
                assert urlsplit(url).port == parser().parse_args(["serve"]).port
                with serving(local) as daemon:
                    assert create_app(daemon).test_client().post(url).json["ok"]
            case ["curl", url, *_, "--json", body]:
                outputs = (ROOT / "src/bqfeed/deploy/terraform/main.tf").read_text()
                assert f'output "{re.search(r"-raw ([a-z_]+)", url)[1]}"' in outputs
                assert read_call(json.loads(body))
            case words:
                assert words[0] in ("gcloud", "export"), f"No test knows the command {line}."


@examples("yaml", "README.md")
def test_the_readmes_feed_merges_in_any_order(local, example):
    local.write("feeds.yaml", example)
    header = "order_id,ordered_on,state,updated_at\n"
    local.deliver("landing/orders_20250303_b.csv", f"{header}7,2025-03-03,shipped,2\n")
    local.deliver("landing/orders_20250303_a.csv", f"{header}7,2025-03-03,placed,1\n")
    assert (
        "\n7,2025-03-03,shipped,2" in (local.folder / "reports/orders_2025-03-03.csv").read_text()
    )


@examples("json", "docs/alerts.md")
def test_the_alert_is_as_shown(local, web, monkeypatch, example):
    monkeypatch.setenv("SLACK_WEBHOOK", web.serve("/hook", "ok"))
    local.env = "prod"
    local.define(first("yaml", "docs/alerts.md"))
    local.refuse("landing/orders_7.csv", "id,total\n1,2\n3,4,5\n")
    (sent,) = (json.loads(request.body) for request in web.requests)
    shown = json.loads(example) | {"id": sent["id"]}
    assert re.fullmatch(re.escape(json.dumps(shown)).replace(r"\.\.\.", ".*"), json.dumps(sent))


@examples("json", "docs/deploy.md")
def test_the_workflows_result_is_as_shown(local, example):
    (project,) = (b.body for b in blocks(PAGES["docs/deploy.md"]) if "runner: workflow" in b.body)
    local.define(project)
    for shop in "ab":
        local.land(f"sales/{shop}_orders.csv", "id\n" + f"{shop}\n" * 20)
    assert msgspec.to_builtins(tallies(local.run())) == json.loads(example)
