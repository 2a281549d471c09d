"""What the feeds read and write, each with the reason. BigQuery is asked only about views."""

import re
from collections import defaultdict
from typing import NamedTuple

from bqfeed.archives import Archive
from bqfeed.gcp.store import BucketStore
from bqfeed.names import split_table
from bqfeed.patterns import Pattern
from bqfeed.pending.lineage import Lineage
from bqfeed.project import Project
from bqfeed.schema import TableName
from bqfeed.spec.alerting import is_mail_address
from bqfeed.spec.resolved import Feed, Step
from bqfeed.spec.secrets import link_secrets, secret_names, secrets_in
from bqfeed.sqltext.references import references

_PUBLIC_PROJECTS = {
    *("bigquery-public-data", "bigquery-samples", "publicdata", "bqutil", "githubarchive"),
    *("gdelt-bq", "httparchive", "chrome-ux-report", "patents-public-data"),
}


class Dataset(NamedTuple):
    project: str
    name: str

    def __str__(self) -> str:
        return f"{self.project}.{self.name}"

    @property
    def is_public(self) -> bool:
        """Everyone may read it, and nobody may change its rights or read its logs."""
        return self.project in _PUBLIC_PROJECTS


class Needs:
    """Each mapping goes from a resource to the reasons for it."""

    def __init__(self, project: Project, *, with_views: bool = False) -> None:
        assert isinstance(project.store, BucketStore)
        self._store, self._locate = project.store, project.warehouse.locate
        self.config = config = project.config
        self.datasets_read: dict[Dataset, list[str]] = defaultdict(list)
        self.datasets_written: dict[Dataset, list[str]] = defaultdict(list)
        self.buckets_read: dict[str, list[str]] = defaultdict(list)
        self.buckets_written: dict[str, list[str]] = defaultdict(list)
        # Those that BigQuery itself reads files from.
        self.buckets_loaded: dict[str, list[str]] = defaultdict(list)
        self.secrets: dict[str, list[str]] = defaultdict(list)
        # How the watched objects' names start, by bucket; and the watched tables' own names.
        self.watched_files: dict[str, set[str]] = defaultdict(set)
        self.watched_tables: dict[Dataset, list[Pattern]] = defaultdict(list)
        self.warnings: list[str] = []
        self._nested: dict[Dataset, str] = {}

        self.bucket, self.root = self._store.place("")
        self.buckets_written[self.bucket].append("bqfeed keeps its notes and drafts there")
        self.buckets_loaded[self.bucket].append("load jobs read bqfeed's drafts")
        state = self._dataset_of(f"{config.environment.state_dataset}.ledger")
        self.staging = Dataset(state.project, f"{state.name}_staging")
        self.datasets_written[state].append("the ledger is there")
        self.datasets_written[self.staging].append("rows are staged there")
        for path, sql in config.functions.items():
            self._add_sql(sql, path)
        for feed in config.feeds.values():
            self._add_feed(feed)
        for dataset, name in self._nested.items():
            is_alone = len(set(self.datasets_read[dataset])) == 1
            if (
                is_alone
                and dataset not in self.datasets_written
                and dataset.project == config.environment.project
            ):
                self.warnings.append(
                    f"{name} is taken for a table. If it is a column, or {dataset} does not exist"
                    " yet, nothing is granted there."
                )
        if with_views:
            with project.working() as run:
                self._add_views(Lineage(run))

    def _add_views(self, lineage: Lineage) -> None:
        """Whoever reads a view needs the right to what it reads, unless the view is authorized."""
        for feed in self.config.feeds.values():
            for table in (*feed.tables, *(t for step in feed.steps for t in step.reads)):
                for start in lineage.starts_beneath(table):
                    reason = f"{feed.name} reads {start.table} through the view {table}"
                    self.datasets_read[Dataset(start.project, start.dataset)].append(reason)
        if lineage.unseen:
            names = ", ".join(sorted(map(str, lineage.unseen)))
            self.warnings.append(
                f"BigQuery could not be asked about {names}. If one is a view, grant the rights on"
                " what it reads yourself, or deploy again when you are signed in."
            )

    def is_polled(self, dataset: Dataset) -> bool:
        polled = self.config.environment.polled_datasets
        return dataset.is_public or any(self._dataset_of(f"{name}.x") == dataset for name in polled)

    def _add_feed(self, feed: Feed) -> None:
        for pattern in feed.files:
            for bucket, start in self._places_of(pattern):
                self.buckets_read[bucket].append(f"{feed.name} watches {pattern}")
                self.watched_files[bucket].add(start)
        for pattern in feed.tables:
            dataset = self._dataset_of(pattern.prefix)
            self.datasets_read[dataset].append(f"{feed.name} watches {pattern}")
            self.watched_tables[dataset].append(split_table(pattern, self.config.dataset)[1])
        mailer = any(map(is_mail_address, feed.options.notify)) and self.config.mailer
        for name in (
            *secrets_in(" ".join(feed.options.notify)),
            *(link_secrets(mailer) if mailer else ()),
        ):
            self.secrets[name].append(f"{feed.name} notifies with it")
        for step in feed.steps:
            self._add_step(step)

    def _add_step(self, step: Step) -> None:
        feed = step.feed
        for bucket, _ in self._places_of(step.files):
            self.buckets_read[bucket].append(f"{feed} loads {step.files}")
            self.buckets_loaded[bucket].append(f"a load job reads {step.files}")
        for bucket, _ in self._places_of(step.sends):
            self.buckets_read[bucket].append(f"{feed} sends {step.sends}")
        for bucket, _ in self._places_of(step.path):
            self.buckets_written[bucket].append(f"{feed} writes {step.path}")
        if archive := Archive.of(step):
            for bucket, _ in (
                *self._places_of(step.files),
                *self._places_of(Pattern([archive.folder])),
            ):
                self.buckets_written[bucket].append(f"{feed} moves its files to {archive.folder}")
        for table in filter(None, (step.source_table, *step.joined.values())):
            self.datasets_read[self._dataset_of(table.prefix)].append(f"{feed} reads {table}")
        if own := step.table:
            self.datasets_written[self._dataset_of(own.prefix)].append(f"{feed} writes {own}")
        for sql in step.statements:
            self._add_sql(sql, feed)
        use = (
            f"{'fetches' if step.fetches else 'sends'} with it"
            if step.link
            else "hashes with it"
            if step.files
            else "gives it to Python"
        )
        for name in secret_names(step):
            self.secrets[name].append(f"{feed} {use}")

    def _add_sql(self, sql: str, user: str) -> None:
        uses = references(sql)
        for name in sorted(uses.read | uses.routines):
            table = re.sub(r"(?i)INFORMATION_SCHEMA\..*", "x", name)
            if "INFORMATION_SCHEMA" in name.upper() and ("region-" in name or table == "x"):
                self.warnings.append(f"{user} reads {name}. Grant the right to that yourself.")
            else:
                self.datasets_read[self._dataset_of(table)].append(f"{user} reads {name}")
        self._nested |= {
            self._dataset_of(name): name for name in uses.nested if name.count(".") == 1
        }
        for name in sorted(uses.written):
            self.datasets_written[self._dataset_of(name)].append(f"{user} writes {name}")
        for bucket in sorted(uses.buckets_read):
            self.buckets_read[bucket].append(f"the SQL of {user} reads there")
            self.buckets_loaded[bucket].append(f"the SQL of {user} reads there")
        for bucket in sorted(uses.buckets_written):
            self.buckets_written[bucket].append(f"the SQL of {user} exports there")
        if uses.is_dynamic:
            self.warnings.append(
                f"{user} uses EXECUTE IMMEDIATE. Grant the rights on what that names yourself."
            )

    def _dataset_of(self, table: str) -> Dataset:
        name = self._locate(TableName.parse(table, self.config.dataset))
        return Dataset(name.project, name.dataset)

    def _places_of(self, pattern: Pattern | None) -> list[tuple[str, str]]:
        """Each bucket where the pattern can match, with how the objects' names start."""
        if pattern is None:
            return []
        elsewhere = [
            folder
            for folder in self._store.folders_within(pattern.prefix)
            if pattern.overlaps(Pattern.parse(f"{folder}**"))
        ]
        return [self._store.place(start) for start in (pattern.prefix, *elsewhere)]
