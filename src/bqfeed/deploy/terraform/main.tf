terraform {
  required_version = ">= 1.7"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.33, < 8"
    }
  }
}

variable "buckets_elsewhere" {
  description = "Buckets that exist in another project, and so are not to be made."
  type        = set(string)
  default     = []
}

variable "granted_by_owner" {
  description = "Buckets, and datasets as project.dataset, on which you have no rights. Nothing is granted or notified there."
  type        = set(string)
  default     = []
}

variable "secret_ids" {
  description = "Secret Manager's id for a secret, where it is not the name that feeds.yaml uses."
  type        = map(string)
  default     = {}
}

variable "max_instances" {
  description = "How many copies of the function may run at once."
  type        = number
  default     = 20
}

variable "scheduler_region" {
  description = "Where the schedules run, if Cloud Scheduler is not offered in the function's region."
  type        = string
  default     = null
}

variable "vpc_connector" {
  description = "A Serverless VPC Access connector for all outgoing traffic. With Cloud NAT on its network, the function has a fixed address."
  type        = string
  default     = null
}

variable "alert_emails" {
  description = "Who gets a mail when no sweep has finished for `silence_seconds`."
  type        = set(string)
  default     = []
}

variable "silence_seconds" {
  description = "It must be longer than the time between two sweeps."
  type        = number
  default     = 3600
}

locals {
  labels = { bqfeed = local.name }
}

resource "google_project_service" "api" {
  for_each = toset(local.apis)

  service            = each.key
  disable_on_destroy = false
}

# What was deployed, for `bqfeed check`. It is written last, so a failed apply shows as behind.
resource "google_storage_bucket_object" "manifest" {
  bucket       = local.storage_bucket
  name         = local.manifest_object
  content      = file("${path.module}/manifest.json")
  content_type = "application/json"

  depends_on = [
    google_cloud_run_v2_job_iam_member.grant,
    google_cloud_scheduler_job.tick,
    google_cloud_scheduler_job.workflow,
    google_pubsub_subscription_iam_member.grant,
    google_storage_notification.files,
    google_workflows_workflow.feed,
  ]
}

output "function_url" {
  description = "POST {\"feed\": \"NAME\"} here, with an identity token, to run a feed."
  value       = local.function_url
}

output "function_account" {
  description = "The account that reads and writes the data."
  value       = google_service_account.account["function"].email
}

output "dead_letters" {
  description = "The subscription that holds events that failed every delivery."
  value       = google_pubsub_subscription.dead_letters.id
}
