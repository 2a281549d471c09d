"""Google's rules that the emulators lack, imposed on every test that runs on them."""

import re
from collections import Counter

from google.api_core.exceptions import Forbidden
from msgspec.structs import replace

from bqfeed.errors import Error
from bqfeed.gcp import store, tables
from bqfeed.gcp.jobs import Jobs

_LONGEST_QUERY, _MOST_TABLE_UPDATES = 1 << 20, 5


def impose_limits(monkeypatch):
    submit = Jobs.query

    def limited(jobs, sql, *arguments, **settings):
        assert len(sql) <= _LONGEST_QUERY
        if "default_dataset" not in settings:
            # Each further column takes two more. Being throttled there is a test of its own.
            own = re.sub(r"((?:.* RENAME COLUMN .*\n){2})(?:.* RENAME COLUMN .*\n)*", r"\1", sql)
            updates = Counter(re.findall(r"(?m)^(?:ALTER TABLE|UPDATE) (\S+)", own))
            assert max(updates.values(), default=0) <= _MOST_TABLE_UPDATES, sql
        return submit(jobs, sql, *arguments, **settings)

    monkeypatch.setattr(Jobs, "query", limited)


def guard_project(monkeypatch):
    """As in a project with its own keys, partition filters on all tables, and several accounts."""
    monkeypatch.setattr(
        store, "_LISTED", re.sub("crc32c,|md5Hash,|,crc32c|,md5Hash", "", store._LISTED)
    )
    _demand_filters(monkeypatch)
    _hide_others_jobs(monkeypatch)


def _demand_filters(monkeypatch):
    describe, submit, columns = tables._table, Jobs.query, {}

    def demanding(name, resource):
        table = describe(name, resource)
        quoted = f"`{name.project}`.`{name.dataset}`.`{name.table}`"
        columns.pop(quoted, None)
        if table.partitioning:
            columns[quoted] = table.partitioning.column
            return replace(table, filtered_by=table.partitioning.column)
        return table

    def filtered(jobs, sql, *arguments, **settings):
        for statement in () if "default_dataset" in settings else sql.split(";\n"):
            for name in re.findall(r"(?:FROM|JOIN|UPDATE) (\S+`)", statement):
                if column := columns.get(name):
                    test = rf"(?i)`{re.escape(column)}` (>=|<|IS NULL)|\(FALSE\)"
                    assert re.search(test, statement), f"No filter on {column}: {statement}"
        return submit(jobs, sql, *arguments, **settings)

    monkeypatch.setattr(tables, "_table", demanding)
    monkeypatch.setattr(Jobs, "query", filtered)


def _hide_others_jobs(monkeypatch):
    find, run, owners = Jobs.find, Jobs._run, {}

    def owned(jobs, job_id, *arguments):
        owners.setdefault(job_id, jobs)
        return run(jobs, job_id, *arguments)

    def own_only(jobs, job_id):
        if owners.get(job_id, jobs) is not jobs:
            raise Error("Access denied: bigquery.jobs.get") from Forbidden("Not this account's.")
        return find(jobs, job_id)

    monkeypatch.setattr(Jobs, "_run", owned)
    monkeypatch.setattr(Jobs, "find", own_only)
