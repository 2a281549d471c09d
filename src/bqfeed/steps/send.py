"""The `send` step: files go outside, unless they equal what went there last."""

from functools import partial

from msgspec.structs import replace

from bqfeed.connections.addresses import as_segment
from bqfeed.connections.kind import Enclosure, Parcel
from bqfeed.digest import fingerprint
from bqfeed.errors import Error, reporting_system_errors
from bqfeed.ledger import fence_key
from bqfeed.ledger.items import sent_item
from bqfeed.ledger.records import Record, Sending
from bqfeed.ledger.scope import Scope
from bqfeed.names import matching_files
from bqfeed.patterns import Pattern, Values
from bqfeed.ports import Blob
from bqfeed.spec.links import connect
from bqfeed.spec.models import Send
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Job, Kind
from bqfeed.templates import filled


class SendStep(Kind):
    @staticmethod
    def words(step: Step) -> str:
        assert step.link and isinstance(step.options, Send)
        return f"Sends {step.sends} by {step.link.name} to {', '.join(step.options.to)}"

    def perform(self, job: Job) -> None:
        run, step, store = self.run, self.step, self.run.store
        assert step.link and isinstance(step.options, Send)
        item, blobs = sent_item(job.work.output), self._files(job.values)
        run.ledger.recall(Scope([item]))
        to, subject, text = self._envelope({**run.config.vars, **job.values}, list(blobs))
        digests = {name: store.digest(blob) for name, blob in blobs.items()}
        envelope = fingerprint(step.link.options.url, to, subject, text)
        record = run.ledger.latest(Sending, job.work.writer, item)
        last = record.facts.files if record and record.facts.envelope == envelope else {}
        news = [name for name in blobs if job.is_asked or digests[name] != last.get(name)]
        # The shards of an export belong together. Other files are each a delivery.
        is_export = bool(job.plan.role.sources)
        withdrawn = sorted(last.keys() - blobs.keys()) if is_export else []
        if not (news or withdrawn):
            run.ledger.defer(replace(record, step="") for record in job.records())
            return job.tell("unchanged")
        news = list(blobs) if is_export and step.link.kind.sends == "addresses" else news
        files = [Enclosure(n, blobs[n].size, partial(store.open, blobs[n])) for n in news]
        parcel = Parcel(to=to, files=files, withdrawn=withdrawn, subject=subject, text=text)
        job.claim(fence_key(job.work.output))
        job.take_turn()
        run.pause()
        run.persist(partial(self._hand_over, parcel))
        job.plan.recall()
        size = sum(file.size for file in files)
        sending = Record(job.work.writer, item, Sending(envelope=envelope, files=digests))
        run.ledger.add([*job.records(commit=run.ledger.next_commit(), size=size), sending])
        return job.tell(files=len(files), bytes=size)

    def _files(self, values: Values) -> dict[str, Blob]:
        """By their paths from the pattern's first wildcard folder on."""
        assert self.step.sends
        pattern = self.step.sends.bind(values)
        start = len(pattern.folder)
        found = sorted(
            (blob for blob, _ in matching_files(self.run.store, pattern)), key=lambda b: b.path
        )
        if not found:
            raise Error(f"No file matches {pattern}, so there is nothing to send.")
        return {blob.path[start:]: blob for blob in found}

    def _envelope(self, values: Values, names: list[str]) -> tuple[list[str], str, str]:
        options, link = self.step.options, self.step.link
        assert link and isinstance(options, Send)
        if link.kind.sends == "folder":
            return [str(Pattern.parse(options.to[0]).bind(values, as_segment))], "", ""
        subject = filled(options.subject, values) or names[0]
        return [filled(each, values) for each in options.to], subject, filled(options.text, values)

    def _hand_over(self, parcel: Parcel) -> None:
        assert self.step.link and isinstance(self.step.options, Send)
        seconds = self.step.options.timeout.total_seconds()
        with connect(self.step.link, self.run.config, seconds) as link, reporting_system_errors():
            link.send(parcel)

    def retract(self, job: Job) -> None:
        self.run.ledger.add(job.records(commit=self.run.ledger.next_commit()))
        job.tell("undone", reason="What was sent cannot be taken back.")


KIND = SendStep
