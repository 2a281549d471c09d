# The accounts, and the roles that feeds.tf lists. Each grant adds one member and removes nobody.

resource "google_service_account" "account" {
  for_each = {
    function = "runs the feeds"
    builder  = "builds the function"
    caller   = "delivers events and starts scheduled workflows"
  }

  account_id   = "${local.name}-${each.key}"
  display_name = "bqfeed: ${each.value}"

  depends_on = [google_project_service.api]
}

resource "google_service_account" "workflow" {
  for_each = local.workflows

  account_id   = "${local.name}-${each.value.account}"
  display_name = "bqfeed: the workflow ${each.key}"

  depends_on = [google_project_service.api]
}

data "google_project" "this" {
  project_id = local.project

  depends_on = [google_project_service.api]
}

data "google_storage_bucket" "watched" {
  for_each = setsubtract(keys(local.watched_buckets), var.granted_by_owner)

  name = each.key

  depends_on = [google_storage_bucket.data]
}

data "google_storage_project_service_account" "agent" {
  for_each = setsubtract(keys(local.watched_buckets), var.granted_by_owner)

  project = data.google_storage_bucket.watched[each.key].project_number
}

locals {
  members = merge(
    { for key, account in google_service_account.account : key => "serviceAccount:${account.email}" },
    { for key, account in google_service_account.workflow : "workflow ${key}" => "serviceAccount:${account.email}" },
    { for key, agent in data.google_storage_project_service_account.agent : "storage agent ${key}" => "serviceAccount:${agent.email_address}" },
    { for key, sink in google_logging_project_sink.tables : "log sink ${key}" => sink.writer_identity },
    { "Pub/Sub agent" = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com" },
  )
}

resource "google_project_iam_member" "grant" {
  for_each = { for grant in local.project_grants : "${grant.to}: ${grant.role}" => grant }

  project = each.value.on
  role    = each.value.role
  member  = "serviceAccount:${google_service_account.account[each.value.to].email}"
}

# Google copies the source to buckets of its own, which may not exist yet.
resource "google_project_iam_member" "sources" {
  for_each = { for grant in local.sources_grants : grant.to => grant }

  project = local.project
  role    = each.value.role
  member  = "serviceAccount:${google_service_account.account[each.value.to].email}"

  condition {
    title = "Source of functions only"
    expression = join(" || ", [
      for start in ["gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-", "${google_storage_bucket.source.name}/"] :
      "resource.name.startsWith(\"projects/_/buckets/${start}\")"
    ])
  }
}

resource "google_artifact_registry_repository_iam_member" "grant" {
  for_each = { for grant in local.repository_grants : grant.to => grant }

  repository = google_artifact_registry_repository.images.name
  location   = local.region
  role       = each.value.role
  member     = "serviceAccount:${google_service_account.account[each.value.to].email}"
}

# Unlike google_bigquery_dataset_iam_member, this keeps a dataset's authorized views.
resource "google_bigquery_dataset_access" "grant" {
  for_each = {
    for grant in local.dataset_grants :
    "${grant.on}: ${grant.role}" => grant
    if !contains(var.granted_by_owner, grant.on) && (!startswith(grant.on, "${local.project}.") || contains(local.known_datasets, grant.on))
  }

  project       = regex("^(.+)[.]", each.value.on)[0]
  dataset_id    = regex("[^.]+$", each.value.on)
  role          = each.value.role
  user_by_email = google_service_account.account[each.value.to].email

  depends_on = [google_bigquery_dataset.data]
}

resource "google_storage_bucket_iam_member" "grant" {
  for_each = {
    for grant in local.bucket_grants :
    "${grant.on}: ${grant.role}" => grant if !contains(var.granted_by_owner, grant.on)
  }

  bucket = each.value.on
  role   = each.value.role
  member = "serviceAccount:${google_service_account.account[each.value.to].email}"

  depends_on = [google_storage_bucket.data]
}

resource "google_secret_manager_secret_iam_member" "grant" {
  for_each = { for grant in local.secret_grants : grant.on => grant }

  secret_id = lookup(var.secret_ids, each.key, each.key)
  role      = each.value.role
  member    = "serviceAccount:${google_service_account.account[each.value.to].email}"
}

resource "google_cloud_run_v2_service_iam_member" "grant" {
  for_each = { for grant in local.function_grants : grant.to => grant }

  name     = google_cloudfunctions2_function.feeds.name
  location = local.region
  role     = each.value.role
  member   = local.members[each.value.to]
}

resource "google_pubsub_topic_iam_member" "grant" {
  for_each = {
    for grant in local.topic_grants :
    "${grant.on}: ${grant.to}" => grant
    if !contains(var.granted_by_owner, trimprefix(grant.to, "storage agent ")) && !contains(local.owners_projects, trimprefix(grant.to, "log sink "))
  }

  topic  = google_pubsub_topic.topic[each.value.on].name
  role   = each.value.role
  member = local.members[each.value.to]
}

resource "google_pubsub_subscription_iam_member" "grant" {
  for_each = { for grant in local.subscription_grants : grant.on => grant }

  subscription = google_pubsub_subscription.push[each.value.on].name
  role         = each.value.role
  member       = local.members[each.value.to]
}

resource "google_service_account_iam_member" "grant" {
  for_each = { for grant in local.account_grants : grant.on => grant }

  service_account_id = google_service_account.account[each.value.on].name
  role               = each.value.role
  member             = local.members[each.value.to]
}
