"""Every block on the pages about recipes, functions, the python step and SQL is true."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from recipes.pages import DOCS, blocks

from bqfeed.googlesql import functions
from bqfeed.googlesql.bridge import Python


def test_recipes(local):
    feeds, mistake, usage = blocks("recipes.md")
    local.project.query(
        "CREATE TABLE orders AS SELECT 'tea' AS product, n AS quantity FROM UNNEST([2, 3, -1]) AS n"
    )
    local.define(feeds.replace("filter: quantity", "filter: quantty"))
    assert mistake.strip() in local.trouble()
    local.define(feeds)
    local.run(force=True)
    assert local.records("best_sellers") == [{"product": "tea", "sold": 5}]

    local.define(f"{feeds}vars: {{shop: a}}")
    filled = {"FEED": "best_sellers", "NAME=VALUE": "shop=b", "NAME": "recipe", "N": "1"}
    _, *arguments = (filled.get(word, word) for word in re.findall(r"[-=\w]+", usage))
    shown = local.cli(*arguments)
    assert shown.status == 0 and "(1 of 2 rows)" in shown.out


def test_functions(local):
    feeds, script, with_library = blocks("functions.md")
    definitions, query = script.rsplit(";", 1)
    local.write("functions/a.sql", definitions)
    local.write("functions/b.sql", with_library)
    local.write("lib/slugify.js", "const slugify = text => text.replaceAll(' ', '-')")
    local.define(feeds)
    ((short, percent),) = local.rows(query)
    assert query.endswith(f"-- {short}, {percent}\n")
    assert local.rows("SELECT shop.slug('green tea')") == [("green-tea",)]


def test_python_step(local):
    feeds, code = blocks("python-step.md")
    local.write("labels.py", code)
    local.define(feeds)
    local.run("labels")
    assert local.records("labels") == [{"item": "kettle", "label": "KETTLE"}]


def test_sql(local, tmp_path):
    refusal, entries, commands = blocks("sql.md")
    assert refusal in local.cli("query", "--\nSELECT ST_AREA(NULL)").err
    assert eval(f"{{{entries}}}", {"Python": Python}).items() <= functions.strings.FUNCTIONS.items()

    # The commands write files, so they get a copy. With no new case, they must change nothing.
    written = "docs/sql.md", "tests/googlesql/cases/strings.json"
    shutil.copytree(DOCS.parent / "tests", tmp_path / "tests")
    shutil.copytree(DOCS, tmp_path / "docs")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
    )
    for name in written:
        assert (tmp_path / name).read_bytes() == (DOCS.parent / name).read_bytes()
