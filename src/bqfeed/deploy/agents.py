"""Google's own accounts, which turning an API on does not always make. Roles need them there."""

from contextlib import suppress

from bqfeed.errors import Error
from bqfeed.gcp.clients import Google
from bqfeed.gcp.services import Services
from bqfeed.spec.resolved import Config


def summon_agents(config: Config) -> None:
    services = Services(Google(config.environment))
    has_workflows = any(feed.options.runner == "workflow" for feed in config.feeds.values())
    for api in ("pubsub", *["workflows"] * has_workflows):
        with suppress(Error):  # most often they exist, and if not, the plan's failure says so
            path = f"/services/{api}.googleapis.com:generateServiceIdentity"
            services.ask("serviceusage", path, {}, version="v1beta1")
