# Every event reaches the function through Pub/Sub, which delivers it until it is acknowledged.

resource "google_pubsub_topic" "topic" {
  for_each = toset(concat(keys(local.topics), ["dead-letters"]))

  name   = "${local.name}-${each.key}"
  labels = local.labels

  depends_on = [google_project_service.api]
}

resource "google_pubsub_subscription" "push" {
  for_each = local.topics

  name                 = "${local.name}-${each.key}"
  topic                = google_pubsub_topic.topic[each.key].id
  labels               = local.labels
  filter               = each.value
  ack_deadline_seconds = 600

  push_config {
    push_endpoint = local.function_url

    oidc_token {
      service_account_email = google_service_account.account["caller"].email
      audience              = local.function_url
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "120s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.topic["dead-letters"].id
    max_delivery_attempts = 100
  }

  # By default a subscription is deleted after 31 quiet days.
  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.grant, google_service_account_iam_member.grant]
}

resource "google_pubsub_subscription" "dead_letters" {
  name   = "${local.name}-dead-letters"
  topic  = google_pubsub_topic.topic["dead-letters"].id
  labels = local.labels

  expiration_policy {
    ttl = ""
  }
}

resource "google_cloud_scheduler_job" "tick" {
  for_each = local.schedules

  name      = "${local.name}-${each.key}"
  region    = coalesce(var.scheduler_region, local.region)
  schedule  = each.value.cron
  time_zone = each.value.timezone

  pubsub_target {
    topic_name = google_pubsub_topic.topic["ticks"].id
    data       = base64encode(jsonencode(each.value.message))
  }

  depends_on = [google_pubsub_subscription.push]
}

resource "google_storage_notification" "files" {
  for_each = merge([
    for bucket, watch in local.watched_buckets : {
      for prefix in watch.prefixes :
      "gs://${bucket}/${prefix}" => { bucket = bucket, prefix = prefix, topic = watch.topic }
    } if !contains(var.granted_by_owner, bucket)
  ]...)

  bucket             = each.value.bucket
  object_name_prefix = each.value.prefix
  event_types        = ["OBJECT_FINALIZE"]
  payload_format     = "NONE"
  topic              = google_pubsub_topic.topic[each.value.topic].id

  depends_on = [google_pubsub_subscription.push, google_pubsub_topic_iam_member.grant]
}

locals {
  # Without rights on another project's dataset, there are none on its logs. The sweep stands in.
  owners_projects = [
    for project in keys(local.sinks) : project
    if project != local.project && anytrue([for name in var.granted_by_owner : startswith(name, "${project}.")])
  ]
}

# In the watched dataset's own project, since that is where its audit entries are written.
resource "google_logging_project_sink" "tables" {
  for_each = { for project, lines in local.sinks : project => lines if !contains(local.owners_projects, project) }

  project                = each.key
  name                   = "${local.name}-${substr(sha256(local.project), 0, 6)}"
  destination            = "pubsub.googleapis.com/${google_pubsub_topic.topic["tables"].id}"
  filter                 = join("\n", each.value)
  unique_writer_identity = true
}
