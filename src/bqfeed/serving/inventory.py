"""The tables in a project's datasets."""

from bqfeed.names import split_table
from bqfeed.project import Project
from bqfeed.schema import Table, TableName


def tables_of(project: Project) -> dict[str, Table]:
    """By `dataset.table`, as feeds.yaml would spell it. bqfeed's own side tables are left out."""
    config, warehouse = project.config, project.warehouse
    starts = {TableName(config.dataset, "")}
    for feed in config.feeds.values():
        read = [step.source_table for step in feed.steps if step.source_table]
        written = [table for step in feed.steps for table in step.tables]
        for pattern in (*feed.tables, *read, *written):
            start = split_table(pattern, config.dataset)[0]
            starts.add(TableName(start.dataset, "", start.project))
    with warehouse.session():
        found = {
            str(TableName(start.dataset, table.name.table, start.project)): table
            for start in starts
            for table in warehouse.tables(warehouse.locate(start))
            if not table.name.table.startswith("_bqfeed")
        }
    return dict(sorted(found.items()))
