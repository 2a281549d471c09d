# A function that cannot start, or gets no sweep, cannot send its own alerts.

resource "google_logging_metric" "heartbeat" {
  count = min(length(var.alert_emails), 1)

  name   = "${local.name}-heartbeat"
  filter = "resource.labels.service_name=\"${local.name}\" AND jsonPayload.heartbeat=true"

  depends_on = [google_project_service.api]
}

resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  display_name = "${local.name}: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }

  depends_on = [google_project_service.api]
}

resource "google_monitoring_alert_policy" "silence" {
  count = min(length(var.alert_emails), 1)

  display_name          = "${local.name}: no sweep has finished"
  combiner              = "OR"
  notification_channels = [for channel in google_monitoring_notification_channel.email : channel.name]

  conditions {
    display_name = "The function logs no finished sweep"

    condition_absent {
      duration = "${var.silence_seconds}s"
      filter   = "resource.type=\"cloud_run_revision\" AND metric.type=\"logging.googleapis.com/user/${google_logging_metric.heartbeat[0].name}\""

      # Across revisions, or each new deployment would look like the old one's silence.
      aggregations {
        alignment_period     = "300s"
        per_series_aligner   = "ALIGN_SUM"
        cross_series_reducer = "REDUCE_SUM"
      }
    }
  }
}
