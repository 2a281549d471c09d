"""Chooses the store and the warehouse for an environment."""

from bqfeed.errors import ConfigError
from bqfeed.ports import Store, Warehouse
from bqfeed.report import Observer
from bqfeed.spec.resolved import Config


def connect(config: Config, observer: Observer) -> tuple[Store, Warehouse]:
    """Nothing is opened until it is used."""
    if config.environment.project:
        try:
            from bqfeed.gcp import connect as connect_to_google
        except ModuleNotFoundError as error:
            hint = (
                'Install bqfeed with its gcp extra, for example `pip install ".[gcp]"` in its'
                " folder."
            )
            raise ConfigError(
                f"The environment {config.env} is on Google Cloud, and {error.name} is not"
                " installed.",
                hint=hint,
            ) from None
        return connect_to_google(config)
    from bqfeed.local.store import FolderStore
    from bqfeed.local.warehouse import LocalWarehouse

    store = FolderStore(config.folder)
    memory = config.environment.memory
    return store, LocalWarehouse(
        config.folder,
        store,
        dataset=config.dataset,
        memory=memory,
        observer=observer,
        has_table_triggers=any(feed.tables for feed in config.feeds.values()),
    )
