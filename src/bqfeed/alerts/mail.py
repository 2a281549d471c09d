"""An alert as a mail."""

from bqfeed.alerts.memory import Alert
from bqfeed.alerts.wording import words_of
from bqfeed.connections.kind import Parcel
from bqfeed.spec.links import connect
from bqfeed.spec.resolved import Config

_SECONDS = 10


def mail(address: str, alert: Alert, feed: str, config: Config) -> None:
    assert config.mailer
    headline, details = words_of(alert, feed, config.env)
    with connect(config.mailer, config, _SECONDS) as connection:
        connection.send(Parcel(to=[address], subject=headline, text=f"{headline}\n\n{details}\n"))
