"""Finds changes by listing, where no events come: in a bucket, a dataset or a network folder."""

from bqfeed.names import matching_files, split_table
from bqfeed.project import Project


class Poller:
    """Each look returns what differs from the last."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._feeds = list(project.config.feeds.values())
        self._files: dict[str, str] | None = None
        self._tables: dict[str, tuple[str, int]] = {}

    def changed_files(self) -> set[str] | None:
        """None at the first look, when any may have."""
        before = self._files
        self._files = {
            blob.path: blob.version
            for feed in self._feeds
            for pattern in feed.files
            for blob, _ in matching_files(self._project.store, pattern)
        }
        if before is None:
            return None
        return {path for path, version in self._files.items() if before.get(path) != version}

    def changed_tables(self) -> set[str]:
        warehouse, found = self._project.warehouse, {}
        with warehouse.session():
            for pattern in (each for feed in self._feeds for each in feed.tables):
                start, own = split_table(pattern, self._project.config.dataset)
                start = warehouse.locate(start)
                # In the cloud a listing is a query, and a look at one table is not.
                tables = [warehouse.table(start)] if own.is_literal else warehouse.tables(start)
                for table in filter(None, tables):
                    if own.match(table.name.table) is not None:
                        found[str(table.name)] = table.identity, table.modified
        before, self._tables = self._tables, found
        return {name for name, stamp in found.items() if before.get(name) != stamp}
