"""Buckets and datasets themselves, which only those who deploy look at."""

from typing import Any

from google.api_core.exceptions import NotFound

from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import reporting


def find_bucket(google: Google, name: str) -> Any:
    with reporting(f"read the bucket {name}"):
        return google.storage.lookup_bucket(name, **google.patience)


def dataset_location(google: Google, name: str) -> str | None:
    """None if there is no such dataset."""
    with reporting(f"read the dataset {name}"):
        try:
            return google.bigquery.get_dataset(name, **google.patience).location or ""
        except NotFound:
            return None


def own_bucket_has_objects(google: Google, name: str) -> bool:
    """Makes the bucket, private and with versions, unless the project has it."""
    with reporting(f"use the bucket {name}"):
        # Names are global, so a stranger may have one of this name. Only the project's are listed.
        for bucket in google.storage.list_buckets(prefix=name, **google.patience):
            if bucket.name == name:
                return any(bucket.list_blobs(max_results=1, **google.patience))
        bucket = google.storage.bucket(name)
        bucket.versioning_enabled = True
        bucket.iam_configuration.uniform_bucket_level_access_enabled = True
        bucket.iam_configuration.public_access_prevention = "enforced"
        location = google.environment.location
        google.storage.create_bucket(bucket, location=location, **google.patience)
        return False
