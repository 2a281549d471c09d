"""Every role that a deployment grants, with its reason. Terraform grants these and no others."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from bqfeed.deploy.needs import Dataset, Needs
from bqfeed.deploy.triggers import Triggers

Kind = Literal[
    "project",
    "dataset",
    "bucket",
    "secret",
    "topic",
    "subscription",
    "function",
    "job",
    "account",
    "repository",
    "sources",
]


class Grant(Struct, frozen=True):
    # An account or a service agent, by the name that accounts.tf gives it.
    to: str
    role: str
    kind: Kind
    resource: str
    reason: str
    # The user has no rights there, so its owner must make this grant.
    is_for_owner: bool = False


def grants_of(needs: Needs, triggers: Triggers) -> list[Grant]:
    return [*_of_function(needs, triggers), *_of_plumbing(needs, triggers)]


def _because(reasons: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(reasons))


def _of_function(needs: Needs, triggers: Triggers) -> Iterator[Grant]:
    project = needs.config.environment.project
    yield Grant("function", "roles/bigquery.jobUser", "project", project, "it runs queries")
    if started := [w.feed for w in triggers.workflows.values() if w.has_trigger]:
        reason = f"it starts the workflow of {', '.join(started)} after an event or a sweep"
        yield Grant("function", "roles/workflows.invoker", "project", project, reason)
    for key, feed in triggers.jobs.items():
        yield Grant("function", "roles/run.invoker", "job", key, f"it starts the job of {feed}")
    yield from _on_datasets(needs)
    only_read = {b: why for b, why in needs.buckets_read.items() if b not in needs.buckets_written}
    by_role: dict[str, tuple[Kind, Mapping[str, list[str]]]] = {
        "roles/storage.objectUser": ("bucket", needs.buckets_written),
        "roles/storage.objectViewer": ("bucket", only_read),
        # BigQuery asks for storage.buckets.get, which no role on objects has.
        "roles/storage.bucketViewer": ("bucket", needs.buckets_loaded),
        "roles/secretmanager.secretAccessor": ("secret", needs.secrets),
    }
    for role, (kind, resources) in by_role.items():
        for resource, reasons in sorted(resources.items()):
            yield Grant("function", role, kind, resource, _because(reasons))


def _on_datasets(needs: Needs) -> Iterator[Grant]:
    def is_foreign(dataset: Dataset) -> bool:
        return dataset.project != needs.config.environment.project and needs.is_polled(dataset)

    for dataset in sorted({*needs.datasets_written, *needs.datasets_read}):
        if writes := needs.datasets_written.get(dataset):
            role, reason = "roles/bigquery.dataEditor", _because(writes)
        elif not dataset.is_public:
            role, reason = "roles/bigquery.dataViewer", _because(needs.datasets_read[dataset])
        else:
            continue
        yield Grant("function", role, "dataset", str(dataset), reason, is_foreign(dataset))


def _of_plumbing(needs: Needs, triggers: Triggers) -> Iterator[Grant]:
    project = needs.config.environment.project
    invoker, publisher = "roles/run.invoker", "roles/pubsub.publisher"
    # Not roles/run.builder, with which a package's build script could read every bucket.
    yield Grant("builder", "roles/logging.logWriter", "project", project, "it logs the build")
    yield Grant("builder", "roles/storage.objectViewer", "sources", "function", "it reads the code")
    reason = "it stores the function's image"
    yield Grant("builder", "roles/artifactregistry.writer", "repository", "function", reason)
    yield Grant("caller", invoker, "function", "function", "it delivers events")
    if any(workflow.schedule for workflow in triggers.workflows.values()):
        reason = "Scheduler starts workflows as this account"
        yield Grant("caller", "roles/workflows.invoker", "project", project, reason)
    for key, workflow in triggers.workflows.items():
        reason = f"it asks for the steps of {workflow.feed}"
        yield Grant(f"workflow {key}", invoker, "function", "function", reason)
    for bucket, watch in triggers.buckets.items():
        reason = f"it announces new files in gs://{bucket}"
        yield Grant(f"storage agent {bucket}", publisher, "topic", watch.topic, reason)
    for source in triggers.sinks:
        yield Grant(f"log sink {source}", publisher, "topic", "tables", "it announces tables")
    agent = "Pub/Sub agent"
    yield Grant(agent, publisher, "topic", "dead-letters", "it keeps events that always fail")
    for topic in triggers.topics:
        reason = "it takes out events that always fail"
        yield Grant(agent, "roles/pubsub.subscriber", "subscription", topic, reason)
    reason = "it signs deliveries; projects from before April 2021 lack this"
    yield Grant(agent, "roles/iam.serviceAccountTokenCreator", "account", "caller", reason)
