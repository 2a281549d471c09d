"""What a deployment's resources are called, and where they run."""

import re

from bqfeed.digest import fingerprint
from bqfeed.spec.resolved import Config

_REGIONS = {"us": "us-central1", "eu": "europe-west1"}


def _slug(text: str, length: int) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "x"


def deployment_name(config: Config) -> str:
    """Starts every other name. Two projects may both have a `prod` in one Google Cloud project.

    It has at most 20 characters, since a service account's name may have 30.
    """
    environment = config.environment
    place = fingerprint(config.env, environment.storage.rstrip("/"), environment.state_dataset)
    return f"bqfeed-{_slug(config.env, 8)}-{place[:4]}"


def feed_key(feed: str) -> str:
    """The feed's name, as far as Google allows it in a resource's, and still its own."""
    slug = _slug(feed.replace("_", "-"), 32)
    is_faithful = slug.replace("-", "_") == feed
    return slug if is_faithful else f"{slug}-{fingerprint(feed)[:6]}"


def execution_name(config: Config, feed: str) -> str:
    """Of the feed's workflow or job."""
    return f"{deployment_name(config)}-{feed_key(feed)}"


def region_of(config: Config) -> str:
    location = config.environment.location.lower()
    return config.environment.region or _REGIONS.get(location, location)
