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
    staging = f"{cloud.prefix}_state_staging"
    cloud.bigquery.create_dataset(staging, exists_ok=True)
    return lambda: [*cloud.bigquery.list_tables(staging), *cloud.files(".bqfeed/drafts")]


@pytest.fixture
def large_files(monkeypatch):
    """Makes a file of 100 kB count as large, by leaving the process little room."""
    monkeypatch.setattr("bqfeed.gcp.warehouse._SCRATCH_SHARE", 0.002)
