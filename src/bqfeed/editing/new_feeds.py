"""Feeds and connections, from a person's answers."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from bqfeed.editing.proposals import Proposal
from bqfeed.editing.trials import Reading, Trial
from bqfeed.errors import ConfigError
from bqfeed.project import Project
from bqfeed.quick_load.outside import Source, export_address
from bqfeed.spec.resolved import Config
from bqfeed.spec.schedules import trigger_for
from bqfeed.spec.secrets import Secrets

Answers = Mapping[str, str]
_FOLDER = "landing/"


def slug(text: str) -> str:
    return re.sub(r"\W+", "_", text.lower(), flags=re.ASCII).strip("_")


def name_in(answers: Answers, key: str = "name") -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,62}", name := answers.get(key, "").strip(), re.ASCII):
        raise ConfigError("A name starts with a letter, and has only letters, digits and _.")
    return name


def schedule_in(answers: Answers) -> dict[str, str]:
    every, zone = answers.get("every", ""), answers.get("zone", "").strip()
    if every not in ("hour", "15 minutes"):
        every += f" {answers.get('at') or '06:00'} {zone * (zone != 'UTC')}"
    return trigger_for(every)


def plain(text: str) -> str:
    """What a person types is never the name of a secret."""
    if "${" in text:
        raise ConfigError("The console cannot use a ${SECRET}.", hint="Add a connection for it.")
    return text.strip()


def fetch_from_link(link: str) -> dict[str, Any]:
    if not re.match(r"https?://", link := plain(link), re.IGNORECASE):
        raise ConfigError("A link starts with https://.", hint="For a server, add a connection.")
    source = Source(export_address(link).replace("{", "%7B").replace("}", "%7D"), "", {})
    if source.spelled_secrets():
        raise ConfigError(
            "The link seems to hold a key or a password.", hint="Add a connection for it."
        )
    return {"url": source.fetch["url"], "to": _FOLDER + PurePosixPath(source.fetch["to"]).name}


def fetch_from_connection(config: Config, name: str, what: str) -> dict[str, Any]:
    link = config.links.get(name)
    if not (link and link.kind.lands):
        raise ConfigError("Choose a connection to fetch from.")
    return {
        "connection": name,
        "table" if link.kind.lands == "parquet" else "path": plain(what),
        "to": _FOLDER,
    }


def new_feed(project: Project, trial: Trial, reading: Reading, answers: Answers) -> Proposal:
    name, way, newest = name_in(answers), answers.get("way", ""), answers.get("newest", "")
    proposal = Proposal.on(project, f"Add the feed {name}", name)
    if name not in project.config.feeds and any(
        table.name.endswith(f".{name}") for table in project.tables()
    ):
        raise ConfigError(f'There is a table "{name}" already.', hint="Choose another name.")
    folder, fetch = f"{_FOLDER}{name}/", dict(reading.fetch)
    load: dict[str, Any] = {"table": name, "mode": way}
    if way in ("merge", "history"):
        if not answers.get("key"):
            raise ConfigError("Say which column tells one row from another.")
        load["primary_key"] = answers["key"]
        load |= (
            {"snapshot": True} if way == "history" else {"sequence_by": newest} if newest else {}
        )
    link = project.config.links.get(fetch.get("connection", ""))
    is_records = bool(link and link.kind.lands != "files")
    if is_records and way == "append" and not newest:
        raise ConfigError("Say which column tells the new rows, or all would be added each time.")
    if is_records and newest and way in ("append", "merge"):
        fetch["cursor"] = newest
    if way == "replace" and (trial.file or "*" in fetch.get("path", "")):
        load["files"] = "latest" if trial.file else "all"
    steps = [{"load": load | reading.load}]
    if trial.file:
        trigger = {"file": f"{folder}*"}
        proposal.files[folder + trial.file.name] = trial.file
    else:
        trigger, to = schedule_in(answers), fetch.pop("to").replace(_FOLDER, folder, 1)
        steps.insert(0, {"fetch": fetch | {"to": to}})
    proposal.add("feed", name, {"trigger": trigger, "steps": steps})
    return proposal


def new_report(project: Project, answers: Answers) -> Proposal:
    name, table = name_in(answers), answers.get("table", "")
    proposal = Proposal.on(project, f"Add the report {name}", name)
    is_scheduled = answers.get("every") != "change"
    path = f"reports/{name}{'_{run_date}' * is_scheduled}.{answers.get('format', 'xlsx')}"
    export = {"from": table, "to": path} | ({"bom": True} if path.endswith(".csv") else {})
    steps: list[dict[str, Any]] = [{"export": export}]
    if people := re.findall(r"[^\s,;]+", plain(answers.get("to", ""))):
        mailer = project.config.mailer
        if not mailer:
            add_connection(proposal, project, "mail", {**answers, "kind": "smtp"})
        subject = plain(answers.get("subject", "")) or name + ", {run_date}" * is_scheduled
        steps.append(
            {
                "send": {
                    "connection": mailer.name if mailer else "mail",
                    "to": people,
                    "subject": subject,
                }
            }
        )
    trigger = schedule_in(answers) if is_scheduled else {"table": table}
    proposal.add("feed", name, {"trigger": trigger, "steps": steps})
    return proposal


def add_connection(proposal: Proposal, project: Project, name: str, answers: Answers) -> None:
    """A password goes into .env, under a name that nothing has yet."""
    kind, user = answers.get("kind", ""), plain(answers.get("user", ""))
    server = re.sub(r"^\w+://", "", address := plain(answers.get("server", "")))
    if not server or "@" in server:
        raise ConfigError("Give the server's address, with no user or password in it.")
    secret = ""
    if password := answers.get("password", ""):
        names = (f"{name.upper()}_PASSWORD{n or ''}" for n in range(1000))
        secret = next(each for each in names if not Secrets(project.folder).has(each))
        proposal.secrets[secret], secret = password, f"${{{secret}}}"
    options: dict[str, Any]
    if kind == "s3":
        options = {"url": f"s3://{server}", "access_key": user, "secret_key": secret}
    elif kind == "https" and not user:
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        options = {"url": address if "://" in address else f"https://{server}", "headers": headers}
    else:
        login = f"{quote(user, safe='')}{f':{secret}' * bool(secret)}@" * bool(user)
        options = {"url": f"{kind}://{login}{server}"}
    own = {"smtp": "from", "sftp": "host_key", "s3": "region"}.get(kind)
    options |= {own: plain(answers.get(own, ""))} if own else {}
    proposal.add("connection", name, {key: value for key, value in options.items() if value})
