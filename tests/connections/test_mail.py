"""Mail, to a server on loopback."""

import datetime as dt
from itertools import count

import pytest
from connections.projects import cut_short
from feeds.steps import DAILY, export, land_days

SENDER = {"from": "Reports <reports@acme.example>"}


def mailing(site, connection, query="SELECT n FROM t WHERE day = @day", *, sends=True, **send):
    send = {"connection": "c", "to": "ann@acme.example", "subject": "Day {day}", **send}
    steps = [{"load": {"table": "t", "on_rewrite": "replace"}}, export("{day}", query)]
    feed = {"trigger": {"file": DAILY}, "steps": steps + [{"send": send}] * sends}
    site.define({"f": feed}, connections={"c": SENDER | connection})


def sent(box):
    return [
        (
            message["Subject"],
            *(part.get_payload(decode=True) for part in message.iter_attachments()),
        )
        for message in box.messages
    ]


def test_each_day_goes_out_once_and_a_correction_again(site, mail_server):
    mailing(
        site,
        {"url": (box := mail_server()).url},
        to=["ann@acme.example", "bo@acme.example"],
        text="For Zoë.",
    )
    for days, n in (((2,), None), ((1, 2), None), ((1,), 7)):
        land_days(site, *days, n=n)
        site.run()
    assert sent(box) == [
        ("Day 2025-03-02", b"n\n2\n"),
        ("Day 2025-03-01", b"n\n1\n"),
        ("Day 2025-03-01", b"n\n7\n"),
    ]
    message = box.messages[0]
    assert message.recipients == ["ann@acme.example", "bo@acme.example"]
    assert message.get_body().get_content().strip() == "For Zoë."
    assert next(message.iter_attachments()).get_filename() == "2025-03-02.csv"


def test_an_edit_sends_no_second_message(local, mail_server):
    connection = {"url": (box := mail_server()).url}
    mailing(local, connection)
    land_days(local, 1, 2)
    local.run()
    mailing(local, connection, subject="Sales of {day}", to="bo@acme.example")
    local.run()
    assert local.states() == {"f": "ok"}
    mailing(local, connection, "SELECT n + 1 AS n FROM t WHERE day = @day")
    local.run()
    assert len(box.messages) == 2
    local.project.redo("f")
    assert [content for _, content in sent(box)[2:]] == [b"n\n2\n", b"n\n3\n"]


def test_a_mail_that_is_added_does_not_send_the_past(local, mail_server):
    connection = {"url": (box := mail_server()).url}
    mailing(local, connection, sends=False)
    land_days(local, 1, 2, 3)
    local.run()
    mailing(local, connection)
    local.run()
    land_days(local, 4)
    local.run()
    assert [subject for subject, _ in sent(box)] == ["Day 2025-03-03", "Day 2025-03-04"]
    assert local.states() == {"f": "ok"}


def test_the_same_workbook_is_not_sent_at_each_slot(local, mail_server):
    box = mail_server()
    steps = [
        {"export": {"from": "t", "to": "out/open_{run_date}.xlsx"}},
        {"send": {"connection": "c", "to": "a@b.example"}},
    ]
    local.define(
        {"f": {"trigger": {"schedule": "0 * * * *"}, "steps": steps}},
        connections={"c": SENDER | {"url": box.url}},
    )
    for hour, n in enumerate((1, 1, 2)):
        local.project.query(f"CREATE OR REPLACE TABLE t AS SELECT {n} AS n")
        local.now = dt.datetime(2025, 3, 1, hour, tzinfo=dt.UTC)
        local.run()
    assert [message["Subject"] for message in box.messages] == ["open_2025-03-01.xlsx"] * 2


def test_a_kill_at_any_instant_loses_no_mail(local, mail_server):
    mailing(local, {"url": (box := mail_server()).url})
    for day in count(1):
        land_days(local, day)
        with cut_short(local, day) as was_cut:
            local.project.run()
        local.run()
        assert sent(box).count((f"Day 2025-03-{day:02}", b"n\n%d\n" % day)) in (1, 2)
        if not was_cut():
            break


def test_a_refused_address_keeps_the_mail_from_all(local, mail_server):
    mailing(
        local, {"url": (box := mail_server()).url}, to=["ann@acme.example", "gone@acme.example"]
    )
    land_days(local, 1)
    assert "gone@acme.example: 550" in local.trouble()
    assert box.messages == []


def test_a_value_cannot_change_a_header(local, mail_server):
    box = mail_server()
    send = {"connection": "c", "to": "{who}@acme.example", "subject": "For {note}"}
    feed = {"trigger": {"file": "out/{who}/{note}.csv"}, "steps": [{"send": send}]}
    local.define({"f": feed}, connections={"c": SENDER | {"url": box.url}})
    local.deliver("out/ann/x\r\nBcc: eve@evil.example =?utf-8?q?=0D=0ACc:_eve?=.csv", "n\n1\n")
    (message,) = box.messages
    assert (message.recipients, message["Bcc"], message["Cc"]) == (["ann@acme.example"], None, None)
    assert "not one mail address" in local.refuse("out/eve@evil.example, bo/x.csv", "n\n1\n")


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_tls_and_a_password(local, mail_server, authority, monkeypatch, scheme):
    own = (
        {"tls_context": authority.context}
        if scheme == "smtp"
        else {"ssl_context": authority.context, "auth_require_tls": False}
    )
    box = mail_server(**own)
    url = box.url.replace("smtp://", f"{scheme}://me:${{PASSWORD}}@")
    land_days(local, 1)
    for ca, password, words in (
        ("stranger", "p@ss/word", "not trusted"),
        ("text", "wrong-one", "password"),
    ):
        monkeypatch.setenv("PASSWORD", password)
        mailing(local, {"url": url, "ca": getattr(authority, ca)})
        assert words in local.trouble()
    monkeypatch.setenv("PASSWORD", "p@ss/word")
    local.run()
    assert len(box.messages) == 1


def test_nothing_goes_in_plain_text_beyond_loopback(local, mail_server, monkeypatch):
    monkeypatch.setattr("bqfeed.connections.addresses.Address.is_loopback", False)
    mailing(local, {"url": (box := mail_server()).url})
    land_days(local, 1)
    assert "no TLS" in local.trouble() and box.messages == []


def test_files_that_no_mail_can_hold_are_refused(local, mail_server):
    send = {"connection": "c", "to": "a@b.example", "from": "a.bin"}
    local.define(
        {"f": {"steps": [{"send": send}]}}, connections={"c": SENDER | {"url": mail_server().url}}
    )
    local.land("a.bin", bytes(19_000_000))
    assert "19 MB" in local.trouble("f")


def test_notify_takes_addresses(site, mail_server):
    box = mail_server()
    feed = {
        "trigger": {"file": "in/*"},
        "notify": "ann@acme.example",
        "steps": [{"load": {"table": "t"}}],
    }
    site.define({"f": feed}, connections={"c": SENDER | {"url": box.url}})
    site.refuse("in/a.csv", "id,n\n1,2\n3,4,5\n")
    site.deliver("in/a.csv", "id,n\n1,2\n")
    held, recovered = box.messages
    assert "a file is held" in held["Subject"] and "in/a.csv, line 3" in held.get_content()
    assert "recovered" in recovered["Subject"]
