# A bucket or dataset that is missing is made, and labelled as this deployment's. One that was there
# before is used as it is. Neither is ever deleted: where a plan says "destroy", Terraform only
# forgets it, because of deletion_policy.

data "google_storage_buckets" "found" {
  project = local.project
}

data "google_bigquery_datasets" "found" {
  project = local.project
}

locals {
  bucket_makers = {
    for bucket in data.google_storage_buckets.found.buckets :
    bucket.name => try(bucket.labels.bqfeed, "")
  }
  dataset_makers = {
    for dataset in data.google_bigquery_datasets.found.datasets :
    dataset.dataset_id => try(dataset.labels.bqfeed, "")
  }
  # A name in SQL may be a column's, and a grant on a dataset that is not there fails the apply.
  known_datasets = [
    for name in concat(local.datasets, keys(local.dataset_makers)) : "${local.project}.${name}"
  ]
  own_buckets = toset([
    for name in setsubtract(local.buckets, var.buckets_elsewhere) :
    name if lookup(local.bucket_makers, name, local.name) == local.name
  ])
  own_datasets = toset([
    for name in local.datasets :
    name if lookup(local.dataset_makers, name, local.name) == local.name
  ])
}

resource "google_storage_bucket" "data" {
  for_each = local.own_buckets

  name                        = each.key
  location                    = local.location
  labels                      = local.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = false
  deletion_policy             = "ABANDON"

  # Drafts that a crash left behind.
  dynamic "lifecycle_rule" {
    for_each = each.key == local.storage_bucket ? [local.drafts_prefix] : []

    content {
      action {
        type = "Delete"
      }
      condition {
        age            = 1
        matches_prefix = [lifecycle_rule.value]
      }
    }
  }

  # Rules that its users add later are theirs.
  lifecycle {
    ignore_changes = [lifecycle_rule, retention_policy, encryption, logging, cors, autoclass]
  }

  depends_on = [google_project_service.api]
}

resource "google_bigquery_dataset" "data" {
  for_each = local.own_datasets

  dataset_id                  = each.key
  location                    = local.location
  labels                      = local.labels
  default_table_expiration_ms = each.key == local.staging_dataset ? 24 * 3600 * 1000 : null
  delete_contents_on_destroy  = false
  deletion_policy             = "ABANDON"

  # Settings that its users change later are theirs.
  lifecycle {
    ignore_changes = [
      access,
      default_encryption_configuration,
      default_partition_expiration_ms,
      default_table_expiration_ms,
      description,
      friendly_name,
    ]
  }

  depends_on = [google_project_service.api]
}
