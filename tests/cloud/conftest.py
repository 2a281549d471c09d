from types import SimpleNamespace

import pytest
from proxy import Proxy


@pytest.fixture
def proxies(emulators, cloud, monkeypatch):
    """Projects that are opened from now on go through these. The site's own clients do not."""
    with (
        Proxy(emulators["BIGQUERY_EMULATOR_HOST"]) as bigquery,
        Proxy(emulators["STORAGE_EMULATOR_HOST"]) as storage,
    ):
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", bigquery.url)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", storage.url)
        yield SimpleNamespace(bigquery=bigquery, storage=storage)


@pytest.fixture
def leftovers(cloud):
    """Lists the staging tables and drafts that are there."""

    def listed():
        staging = f"{cloud.prefix}_state_staging"
        cloud.bigquery.create_dataset(staging, exists_ok=True)  # small batches never make it
        return [*cloud.bigquery.list_tables(staging), *cloud.files(".bqfeed/drafts")]

    return listed


@pytest.fixture
def large_files(monkeypatch):
    """Makes a file of 100 kB count as large, by leaving the process little room."""
    monkeypatch.setattr("bqfeed.gcp.warehouse._SCRATCH_SHARE", 0.002)
