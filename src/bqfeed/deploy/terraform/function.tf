locals {
  # Below the 600 seconds that Pub/Sub waits for an answer.
  timeout_seconds = 540
  function_url    = google_cloudfunctions2_function.feeds.service_config[0].uri
}

# Holds code only, out of reach of those who deliver files and of the function itself.
resource "google_storage_bucket" "source" {
  name                        = "${local.name}-source-${substr(sha256(local.project), 0, 12)}"
  location                    = local.region
  labels                      = local.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  depends_on = [google_project_service.api]
}

resource "google_storage_bucket_object" "source" {
  bucket = google_storage_bucket.source.name
  name   = "function-${filesha256("${path.module}/function.zip")}.zip"
  source = "${path.module}/function.zip"
}

resource "google_artifact_registry_repository" "images" {
  repository_id = local.name
  location      = local.region
  format        = "DOCKER"
  labels        = local.labels

  cleanup_policies {
    id     = "keep-the-latest"
    action = "KEEP"

    most_recent_versions {
      keep_count = 3
    }
  }

  cleanup_policies {
    id     = "delete-the-rest"
    action = "DELETE"

    condition {
      older_than = "2592000s"
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_cloudfunctions2_function" "feeds" {
  name     = local.name
  location = local.region
  labels   = local.labels

  build_config {
    runtime           = local.runtime
    entry_point       = "handle"
    service_account   = google_service_account.account["builder"].name
    docker_repository = google_artifact_registry_repository.images.id

    # With automatic updates the image lacks its runtime, and no job could run it.
    dynamic "on_deploy_update_policy" {
      for_each = length(local.jobs) > 0 ? [true] : []

      content {}
    }

    source {
      storage_source {
        bucket = google_storage_bucket.source.name
        object = google_storage_bucket_object.source.name
      }
    }
  }

  # Only accounts with roles/run.invoker get through to it.
  service_config {
    service_account_email            = google_service_account.account["function"].email
    available_memory                 = local.memory
    available_cpu                    = local.cpus
    timeout_seconds                  = local.timeout_seconds
    min_instance_count               = 0
    max_instance_count               = var.max_instances
    max_instance_request_concurrency = 1

    environment_variables = {
      BQFEED_TIMEOUT   = local.timeout_seconds
      LOG_EXECUTION_ID = "true"
      # After a failed build the provider believes that the new source is running. This it reads back.
      BQFEED_SOURCE = filesha256("${path.module}/function.zip")
    }

    vpc_connector                 = var.vpc_connector
    vpc_connector_egress_settings = var.vpc_connector == null ? null : "ALL_TRAFFIC"

    dynamic "secret_environment_variables" {
      for_each = local.secrets

      content {
        key        = secret_environment_variables.value
        secret     = lookup(var.secret_ids, secret_environment_variables.value, secret_environment_variables.value)
        project_id = local.project
        version    = "latest"
      }
    }
  }

  depends_on = [
    google_artifact_registry_repository_iam_member.grant,
    google_bigquery_dataset_access.grant,
    google_project_iam_member.grant,
    google_project_iam_member.sources,
    google_secret_manager_secret_iam_member.grant,
    google_storage_bucket_iam_member.grant,
  ]
}
