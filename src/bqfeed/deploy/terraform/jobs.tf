# Each job runs the image that was built for the function, as the same account.

data "google_cloud_run_v2_service" "function" {
  count = length(local.jobs) > 0 ? 1 : 0

  name     = google_cloudfunctions2_function.feeds.name
  location = local.region

  depends_on = [google_cloudfunctions2_function.feeds]
}

resource "google_cloud_run_v2_job" "feed" {
  for_each = local.jobs

  name                = "${local.name}-${each.key}"
  location            = local.region
  labels              = local.labels
  deletion_protection = false

  template {
    template {
      service_account = google_service_account.account["function"].email
      timeout         = "86400s"
      # The sweep starts it again.
      max_retries = 0

      containers {
        image   = data.google_cloud_run_v2_service.function[0].template[0].containers[0].image
        command = ["/cnb/lifecycle/launcher"]
        args    = ["--", "python", "/workspace/job.py", each.value]

        resources {
          limits = { cpu = local.cpus, memory = "${max(512, trimsuffix(local.memory, "Mi"))}Mi" }
        }

        # The image's name may stay the same after a build.
        env {
          name  = "BQFEED_SOURCE"
          value = filesha256("${path.module}/function.zip")
        }

        dynamic "env" {
          for_each = local.secrets

          content {
            name = env.value

            value_source {
              secret_key_ref {
                secret  = lookup(var.secret_ids, env.value, env.value)
                version = "latest"
              }
            }
          }
        }
      }

      dynamic "vpc_access" {
        for_each = compact([var.vpc_connector])

        content {
          connector = strcontains(vpc_access.value, "/") ? vpc_access.value : "projects/${local.project}/locations/${local.region}/connectors/${vpc_access.value}"
          egress    = "ALL_TRAFFIC"
        }
      }
    }
  }
}

resource "google_cloud_run_v2_job_iam_member" "grant" {
  for_each = { for grant in local.job_grants : grant.on => grant }

  name     = google_cloud_run_v2_job.feed[each.key].name
  location = local.region
  role     = each.value.role
  member   = local.members[each.value.to]
}
