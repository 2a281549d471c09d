resource "google_workflows_workflow" "feed" {
  for_each = local.workflows

  name                = "${local.name}-${each.key}"
  labels              = local.labels
  service_account     = google_service_account.workflow[each.key].id
  source_contents     = file("${path.module}/workflows/${each.key}.yaml")
  deletion_protection = false

  user_env_vars = {
    BQFEED_FUNCTION = local.function_url
  }

  depends_on = [google_cloud_run_v2_service_iam_member.grant]
}

resource "google_cloud_scheduler_job" "workflow" {
  for_each = { for key, workflow in local.workflows : key => workflow if workflow.cron != "" }

  name      = "${local.name}-workflow-${each.key}"
  region    = coalesce(var.scheduler_region, local.region)
  schedule  = each.value.cron
  time_zone = each.value.timezone

  http_target {
    uri         = "https://workflowexecutions.googleapis.com/v1/projects/${local.project}/locations/${local.region}/workflows/${google_workflows_workflow.feed[each.key].name}/executions"
    http_method = "POST"
    body        = base64encode("{}")
    headers     = { "Content-Type" = "application/json" }

    oauth_token {
      service_account_email = google_service_account.account["caller"].email
    }
  }

  retry_config {
    retry_count = 3
  }
}
