"""Looks for what would stop a deployment. It changes nothing."""

from collections.abc import Iterator
from functools import partial

from bqfeed.deploy.names import region_of
from bqfeed.deploy.needs import Dataset, Needs
from bqfeed.doctor.findings import Complaint, Diagnosis, diagnose
from bqfeed.gcp.clients import Google
from bqfeed.gcp.resources import dataset_location, find_bucket
from bqfeed.gcp.services import Services
from bqfeed.project import Project

# One permission for each thing that Terraform makes, and a role that has it.
_ROLES = {
    "serviceusage.services.enable": "serviceusage.serviceUsageAdmin",
    "iam.serviceAccounts.create": "iam.serviceAccountAdmin",
    "iam.serviceAccounts.actAs": "iam.serviceAccountUser",
    "resourcemanager.projects.setIamPolicy": "resourcemanager.projectIamAdmin",
    "cloudfunctions.functions.create": "cloudfunctions.admin",
    "run.services.setIamPolicy": "run.admin",
    "artifactregistry.repositories.create": "artifactregistry.admin",
    "pubsub.topics.setIamPolicy": "pubsub.admin",
    "cloudscheduler.jobs.create": "cloudscheduler.admin",
    "storage.buckets.create": "storage.admin",
    "bigquery.datasets.create": "bigquery.admin",
}
# BigQuery loads from any bucket into the multi-region US, and from these into EU.
_IN_EU = {"eu", "eur4", "europe-west1", "europe-west4"}


class Preflight:
    def __init__(self, project: Project) -> None:
        self._config, self._needs = project.config, Needs(project)
        self._environment = project.config.environment
        self._google = Google(self._environment)
        self._ask = Services(self._google).ask

    def diagnoses(self) -> Iterator[Diagnosis]:
        needs = self._needs
        yield diagnose("your rights", self._rights)
        yield diagnose("billing", self._billing)
        # Terraform enables the others, but needs the first to do so; and secrets come before it.
        for api in ("cloudresourcemanager", *["secretmanager"] * bool(needs.secrets)):
            yield diagnose(f"the API {api}", partial(self._api, f"{api}.googleapis.com"))
        yield diagnose(f"the region {region_of(self._config)}", self._region)
        for secret in sorted(needs.secrets):
            yield diagnose(f"the secret {secret}", partial(self._secret, secret))
        for bucket in sorted({*needs.buckets_read, *needs.buckets_written}):
            yield diagnose(f"the bucket {bucket}", partial(self._bucket, bucket))
        for dataset in sorted({*needs.datasets_read, *needs.datasets_written}):
            yield diagnose(f"the dataset {dataset}", partial(self._dataset, dataset))

    def _rights(self) -> Complaint:
        roles = dict(_ROLES)
        if any(not self._needs.is_polled(dataset) for dataset in self._needs.watched_tables):
            roles["logging.sinks.create"] = "logging.configWriter"
        if self._needs.secrets:
            roles["secretmanager.secrets.setIamPolicy"] = "secretmanager.admin"
        if any(feed.options.runner == "workflow" for feed in self._config.feeds.values()):
            roles["workflows.workflows.create"] = "workflows.admin"
        answer = self._ask("cloudresourcemanager", ":testIamPermissions", {"permissions": [*roles]})
        if answer is None:
            return f"There is no project {self._environment.project}.", "Give its id, not its name."
        if lacking := [name for name in roles if name not in answer.get("permissions", ())]:
            wanted = ", ".join(f"roles/{roles[name]}" for name in lacking)
            return f"You lack {', '.join(lacking)}.", f"Ask an owner of the project for {wanted}."
        return None

    def _billing(self) -> Complaint:
        if (self._ask("cloudbilling", "/billingInfo") or {}).get("billingEnabled"):
            return None
        return (
            "The project has no billing account.",
            "Link one, with `gcloud billing projects link`.",
        )

    def _api(self, name: str) -> Complaint:
        if (self._ask("serviceusage", f"/services/{name}") or {}).get("state") == "ENABLED":
            return None
        return "It is not enabled.", self._gcloud(f"services enable {name}")

    def _region(self) -> Complaint:
        if self._ask("cloudscheduler", f"/locations/{region_of(self._config)}"):
            return None
        remedy = "Choose another `region`, or set scheduler_region in terraform.tfvars."
        return "Cloud Scheduler is not offered there.", remedy

    def _secret(self, name: str) -> Complaint:
        version = self._ask("secretmanager", f"/secrets/{name}/versions/latest")
        if version is None:
            return "It is not in Secret Manager.", self._gcloud(
                f"secrets create {name} --data-file=-"
            )
        if version.get("state") != "ENABLED":
            remedy = self._gcloud(f"secrets versions add {name} --data-file=-")
            return "Its latest version is not enabled.", remedy
        return None

    def _bucket(self, name: str) -> Complaint:
        """One that is missing will be made."""
        bucket = find_bucket(self._google, name)
        if bucket is None:
            return None
        place, own = (bucket.location or "").lower(), self._environment.location.lower()
        is_near = own in ("us", place) or (own == "eu" and place in _IN_EU)
        if name == self._needs.bucket and (
            bucket.retention_period or bucket.default_event_based_hold
        ):
            remedy = "Give `storage` a bucket of its own, and name this one under `buckets`."
            return "It keeps every object, and bqfeed must replace its own notes there.", remedy
        if bucket.requester_pays:
            return "Its readers pay, which bqfeed cannot.", "Have the files put in another bucket."
        if name in self._needs.buckets_loaded and not is_near:
            detail = f"It is in {bucket.location}, and BigQuery in {self._environment.location}."
            return (
                detail,
                "Loads from it may be refused, or billed for the transfer. Move the files.",
            )
        return None

    def _dataset(self, dataset: Dataset) -> Complaint:
        own, needs = self._environment.location, self._needs
        if (place := dataset_location(self._google, str(dataset))) is None:
            is_wanted = dataset in needs.datasets_written or dataset in needs.watched_tables
            if is_wanted and dataset.project == self._environment.project:
                return None  # it will be made
            return "It does not exist.", f"Make it, or correct this: {self._use_of(dataset)}."
        if place and place.lower() != own.lower():
            return (
                f"It is in {place}, not {own}.",
                f"Set `location: {place}`, or use a dataset in {own}.",
            )
        return None

    def _use_of(self, dataset: Dataset) -> str:
        needs = self._needs
        return (needs.datasets_read.get(dataset) or needs.datasets_written[dataset])[0]

    def _gcloud(self, command: str) -> str:
        return f"Run `gcloud {command} --project={self._environment.project}`."
