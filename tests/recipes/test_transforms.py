"""Every example on the page about recipes gives the output that the page shows."""

import re

import oracle
from recipes.pages import EXAMPLES, PAGE

from bqfeed.recipes.transforms import TRANSFORMS
from bqfeed.result import json_of
from bqfeed.steps.kind import Kind
from bqfeed.steps.recipe.compiling import Compiler


def defined(site):
    for example in EXAMPLES:
        if example.other:
            site.project.query(example.other)
    steps = [
        {
            "recipe": {
                "query": example.query,
                "table": f"t{number}",
                "transforms": example.transforms,
            }
        }
        for number, example in enumerate(EXAMPLES)
    ]
    site.define({"f": {"steps": steps}})
    return site.project


def compiled(project):
    with project.working() as run:
        return [Compiler(Kind(run, step), {}).compile() for step in project.config.feeds["f"].steps]


def test_the_page_has_an_example_of_every_transform_and_names_every_option():
    assert len(EXAMPLES) == PAGE.count("Input:")
    sections = dict(re.findall(r"### (\w+)\n(.*?)(?=\n##|\Z)", PAGE, re.DOTALL))
    assert list(sections) == list(TRANSFORMS)
    for kind, model in TRANSFORMS.items():
        assert f"- {kind}" in sections[kind]
        options = model.__struct_encode_fields__
        assert len(options) == 1 or all(
            re.search(rf"\b{key}[`:]", sections[kind]) for key in options
        ), kind


def test_every_example_gives_its_output(site):
    project = defined(site)
    # The emulator needs a second to write each table, so there the statements are only queried.
    queries = (
        compiled(project)
        if site.is_cloud
        else [f"SELECT * FROM t{n}" for n in range(len(EXAMPLES))]
    )
    if not site.is_cloud:
        site.run("f")
    for example, query in zip(EXAMPLES, queries, strict=True):
        result = project.query(query)
        header, rows = example.output
        found = [[json_of(value) for value in row] for row in result]
        assert (result.columns, sorted(found, key=repr)) == (header, sorted(rows, key=repr)), (
            example.text
        )


def test_googles_reference_engine_accepts_every_statement(local):
    project = defined(local)
    tables = {f"main.{name}": local.table(name).fields for name in ("products", "archive")}
    statements = compiled(project)
    assert len(statements) > len(TRANSFORMS)
    for statement in statements:
        oracle.analyze(statement, tables)
