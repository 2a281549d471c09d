"""feeds.tf: all that the other Terraform files, which are the same for every project, go by."""

import math
from typing import get_args

import msgspec

from bqfeed.deploy import hcl
from bqfeed.deploy.grants import Grant, Kind
from bqfeed.deploy.names import deployment_name, region_of
from bqfeed.deploy.needs import Needs
from bqfeed.deploy.triggers import Triggers
from bqfeed.digest import fingerprint
from bqfeed.errors import ConfigError
from bqfeed.gcp.warehouse import DEPLOYED_MEMORY
from bqfeed.ports import DRAFTS

_MIB = 1 << 20
# Cloud Run's least number of CPUs for up to so many MiB.
_CPUS = {4096: 1, 8192: 2, 16384: 4, 24576: 6, 32768: 8}
_APIS = (
    *("artifactregistry", "bigquery", "cloudbuild", "cloudfunctions", "cloudresourcemanager"),
    *("cloudscheduler", "iam", "logging", "monitoring", "pubsub", "run", "storage"),
)


def settings(
    needs: Needs, triggers: Triggers, grants: list[Grant], runtime: str, manifest: str
) -> str:
    config = needs.config
    environment = config.environment
    apis = [*_APIS, *(["secretmanager"] if needs.secrets else [])]
    apis += ["workflowexecutions", "workflows"] if triggers.workflows else []
    wanted = {*needs.datasets_written, *needs.watched_tables}
    mapped = [address.split("/")[2] for address in environment.buckets.values()]
    used = {*needs.buckets_read, *needs.buckets_written}
    sections: dict[str, dict[str, object]] = {
        "Where it runs. Every resource's name starts with `name`.": {
            "name": deployment_name(config),
            "project": environment.project,
            "location": environment.location,
            "region": region_of(config),
            "apis": [f"{api}.googleapis.com" for api in sorted(apis)],
        },
        "The function, and the secrets that it finds in its environment.": {
            "runtime": runtime,
            **_size(environment.memory or DEPLOYED_MEMORY),
            "secrets": sorted(needs.secrets),
        },
        "Buckets and datasets that are made if they are not there.": {
            "buckets": sorted(used & {needs.bucket, *mapped}),
            "datasets": sorted(d.name for d in wanted if d.project == environment.project),
            "staging_dataset": needs.staging.name,
        },
        "bqfeed's own objects.": {
            "storage_bucket": needs.bucket,
            "drafts_prefix": needs.root + DRAFTS,
            "manifest_object": needs.root + manifest,
        },
        "Pub/Sub topics, each with the filter of its subscription.": {"topics": triggers.topics},
        "`schedule` triggers, and the sweep.": {"schedules": triggers.schedules},
        "`file` triggers, by bucket.": {"watched_buckets": triggers.buckets},
        "`table` triggers: the lines of the audit-log filter, by project.": {
            "sinks": {project: filter.splitlines() for project, filter in triggers.sinks.items()}
        },
        "Feeds with `runner: workflow`.": {
            "workflows": {
                key: {
                    "account": f"wf-{fingerprint(workflow.feed)[:6]}",
                    "cron": workflow.schedule.cron if workflow.schedule else "",
                    "timezone": workflow.schedule.timezone if workflow.schedule else "",
                }
                for key, workflow in triggers.workflows.items()
            }
        },
        "Feeds with `runner: job`.": {"jobs": triggers.jobs},
        "Every role that is granted.": {
            f"{kind}_grants": [
                {"to": g.to, "role": g.role, "on": g.resource, "reason": g.reason}
                for g in grants
                if g.kind == kind and not g.is_for_owner
            ]
            for kind in get_args(Kind)
        },
    }
    blocks = (
        f"# {comment}\nlocals {{\n{hcl.attributes(msgspec.to_builtins(values), 1)}\n}}\n"
        for comment, values in sections.items()
    )
    return "\n".join(blocks)


def _size(memory: int) -> dict[str, str]:
    mebibytes = math.ceil(memory / _MIB)
    if mebibytes > max(_CPUS):
        raise ConfigError("A function may have at most 32GiB.", hint="Lower `memory`.")
    cpus = next(cpus for most, cpus in _CPUS.items() if mebibytes <= most)
    return {"memory": f"{mebibytes}Mi", "cpus": str(cpus)}
