"""`tables`: what the project's datasets hold, and where each table comes from."""

import datetime as dt

from msgspec import Struct

from bqfeed.errors import ConfigError, suggest
from bqfeed.ledger.records import moment
from bqfeed.patterns import Pattern
from bqfeed.pending.lineage import Lineage
from bqfeed.run import Run
from bqfeed.schema import Table, TableName
from bqfeed.steps import kind_of


class Column(Struct):
    name: str
    type: str
    description: str = ""


class TableFacts(Struct, kw_only=True):
    name: str
    # TABLE, VIEW or EXTERNAL.
    kind: str
    rows: int | None
    written: dt.datetime | None
    # The steps that write it and that read it, each in words.
    sources: list[str]
    readers: list[str]
    # Only for a table that was asked for by its name.
    columns: list[Column] = []
    partition_by: str = ""
    cluster_by: tuple[str, ...] = ()


def all_tables(run: Run) -> list[TableFacts]:
    """Those of the default dataset, and of the others that steps write."""
    starts = [run.table_start(table) for step in run.config.steps for table in step.tables]
    starts.append(run.warehouse.locate(TableName(run.config.dataset, "")))
    datasets = sorted({TableName(start.dataset, "", start.project) for start in starts}, key=str)
    tables = (table for dataset in datasets for table in run.warehouse.tables(dataset))
    lineage = Lineage(run)
    return [_facts(lineage, table) for table in sorted(tables, key=lambda table: str(table.name))]


def existing_table(run: Run, text: str) -> Table:
    name = run.warehouse.locate(TableName.parse(text, run.config.dataset))
    if (table := run.warehouse.table(name)) is None:
        beside = run.warehouse.tables(TableName(name.dataset, "", name.project))
        hint = suggest(name.table, [other.name.table for other in beside][:50])
        raise ConfigError(f"There is no table {name}.", hint=hint)
    return table


def one_table(run: Run, text: str) -> TableFacts:
    table = existing_table(run, text)
    facts = _facts(Lineage(run), table)
    facts.columns = [Column(f.name, f.type_text, f.description) for f in table.fields]
    if partitioning := table.partitioning:
        facts.partition_by = f"{partitioning.column}, by {partitioning.unit.lower()}"
    facts.cluster_by = table.clustering
    return facts


def _facts(lineage: Lineage, table: Table) -> TableFacts:
    own = Pattern([str(table.name).lower()])
    sources = []
    for step in lineage.writers([own]):
        reads = ", ".join(map(str, step.reads))
        sources.append(
            f"{step.feed}: {kind_of(step).words(step)}" + f", from {reads}" * bool(reads)
        )
    steps = (step for feed in lineage.order for step in feed.steps)
    return TableFacts(
        name=str(table.name),
        kind=table.kind,
        rows=table.rows if table.kind == "TABLE" else None,
        written=moment(table.modified) if table.modified else None,
        sources=sources,
        readers=[
            f"{s.feed}: {kind_of(s).words(s)}"
            for s in steps
            if any(own.overlaps(t) for t in lineage.reads(s))
        ],
    )
