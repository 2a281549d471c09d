"""The plan of a load: one piece of work for each file, and what that means for its causes."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from bqfeed.errors import DataError, Error
from bqfeed.ledger.items import head_item, memory_item
from bqfeed.ledger.records import Answer, Facts, LoadedFile, Record
from bqfeed.ledger.scope import Scope
from bqfeed.patterns import Values
from bqfeed.pending.arrivals import Arrival, Finder
from bqfeed.pending.causes import FILE_VARIABLE, Cause
from bqfeed.pending.contents import contents_scope
from bqfeed.pending.scene import Entry, Plan, Scene, firmest, stopping
from bqfeed.pending.shares import Share, Terms
from bqfeed.pending.work import Past, Setting, Verdict, Work
from bqfeed.ranks import rank
from bqfeed.report import Problem
from bqfeed.schema import TableName
from bqfeed.spec.resolved import Step

# For more causes than this, the records of all the step's files and tables are read.
_MOST_CAUSES = 20
_NEXT_SLOT = Verdict("waiting", "It is loaded at the feed's next slot.")


def files_scope(scene: Scene, step: Step, causes: Sequence[Cause]) -> Scope:
    """What the step's plan for these causes goes by, as far as is known without a listing."""
    assert step.files and step.table
    run, scope = scene.run, Scope(map(head_item, scene.lineage.keys(step)))
    scope.items.update(cause.item for cause in causes if cause.item)
    scope.add(contents_scope(step, ((c.blob, c.values) for c in causes if c.blob)))
    fillings = [cause.values for cause in causes] if len(causes) <= _MOST_CAUSES else [{}]
    for values in fillings or [{}]:
        table, files = step.table.bind(values), step.files.bind(values)
        try:
            memory = memory_item(
                run.table_name(step.table, values)
                if table.is_literal
                else run.table_start(step.table)
            )
        except Error:  # its file fails with this
            continue
        (scope.items if table.is_literal else scope.prefixes).add(memory)
        if not step.takes_trigger:
            (scope.items if files.is_literal else scope.prefixes).add(files.prefix)
    return scope


class FilePlan(Plan):
    def __init__(
        self, scene: Scene, step: Step, causes: Sequence[Cause], *, is_whole: bool, is_wanted: bool
    ) -> None:
        """`is_whole` says that the causes come from a look everywhere."""
        super().__init__(scene, step, causes)
        assert step.files and step.table
        self._pattern, self._table, self.finder = step.files, step.table, Finder(scene, step)
        self._is_wanted = is_wanted
        self._names: dict[tuple[object, ...], TableName] = {}
        self.shares: dict[TableName, Share] = {}
        # The files whose names make no table's; and by cause, work that has no file to go by.
        self.nameless: dict[str, Entry] = {}
        self._unseen: dict[str, Entry] = {}
        taken = [at for at, cause in enumerate(causes) if self._takes(cause)]
        found = self.finder.find([causes[at] for at in taken], is_whole=is_whole)
        self._found = dict(zip(taken, found, strict=True))
        arrivals = {arrival.path: arrival for group in found for arrival in group}
        scope = files_scope(scene, step, causes)
        scope.items.update(arrivals)
        scope.add(contents_scope(step, ((a.blob, a.values) for a in arrivals.values())))
        self.run.ledger.recall(scope)
        self._member = scene.roster[step]
        arrivals = {arrival.path: arrival for arrival in self._of_other_slots()} | arrivals
        self._judge_files(arrivals.values(), is_whole)
        for at, cause in enumerate(causes):
            if cause.item and not (step.takes_trigger or cause.is_undone or self._found.get(at)):
                self._judge_unseen(cause)
        self.entries += (*self.nameless.values(), *self._unseen.values())

    def _of_other_slots(self) -> Iterator[Arrival]:
        """A table that is built anew needs the files of all its slots at once."""
        mode, redone = self.role.mode, self.scene.request.redone
        is_by_slot = self.causes and not (self.feed.is_watching or self.role.sources)
        if not (redone and is_by_slot and mode.side and self._table.is_literal):
            return
        self.run.ledger.recall(Scope(prefixes=[self._pattern.prefix]))
        files = list(self.loaded_files())
        if any((share.target, r.item) in redone and share.is_edited(r) for share, r in files):
            yield from filter(None, (self.finder.arrival_at(record.item) for _, record in files))

    def _takes(self, cause: Cause) -> bool:
        is_usable = not (cause.stopped or cause.overtaken.intersection(self.role.sources))
        return is_usable and all(name in cause.values for name in self.role.uses)

    def _table_for(self, values: Values) -> TableName:
        key = tuple(values.get(variable.name) for variable in self._table.variables)
        if key not in self._names:
            self._names[key] = self.run.table_name(self._table, values)
        return self._names[key]

    def _judge_files(self, arrivals: Iterable[Arrival], is_whole: bool) -> None:
        groups: dict[TableName, list[Arrival]] = {}
        if self._table.is_literal and (is_whole or self.causes):
            groups[self._table_for({})] = []  # to note, before any file comes, whether it has rows
        for arrival in sorted(arrivals, key=lambda arrival: (arrival.delivery, arrival.rank)):
            try:
                groups.setdefault(self._table_for(arrival.values), []).append(arrival)
            except Error as error:
                self.nameless[arrival.path] = self._nameless(arrival, error)
        tables = self.run.tables(self._table, groups)
        latest = max(groups, key=lambda name: [a.delivery for a in groups[name][-1:]], default=None)
        # A path that values use in turn holds a past slot's file only if that was brought back.
        is_past = all(cause.is_past and not self.finder.turn(cause.values) for cause in self.causes)
        # What the feed's own step has written, as after an edit, is of the slot that it ran for.
        is_own = any(source.path for source in self.role.sources)
        is_resting = is_past and not (self._is_wanted or is_own)
        has_greatest = is_whole and not self.role.takes_turns
        for name, files in groups.items():
            share = self.shares[name] = Share(self, name, tables.get(name), files)
            is_latest = name == latest and (self._table.is_literal or has_greatest)
            share.judge(Terms(is_latest, self._is_wanted, _NEXT_SLOT if is_resting else None))
            self.entries += share.entries.values()

    def _nameless(self, arrival: Arrival, error: Error) -> Entry:
        """Only its name is at fault, so it is held whatever it holds, until it is skipped."""
        path, target = arrival.path, self._member.target
        work = Work(target, path, str(self._table), arrival.values, "", {})
        record = self.run.ledger.latest(Answer, target, path)
        past = record and Past(record.outcome, record.run, record.time, {})
        entry = Entry(work, self.scene.judge(work, past, Setting()), blob=arrival.blob)
        hint = f"{error.hint} Rename the file."
        entry.problem = Problem.of(DataError(error.message, path=path, hint=hint))
        if record and record.outcome == "held":
            entry.trouble, entry.run = "held", record.run
        return entry

    def _share_for(self, values: Values) -> Share | None:
        try:
            name = self._table_for(values) if self._table.names <= values.keys() else None
        except Error:
            return None
        return self.share_of(name) if name else None

    def share_of(self, name: TableName) -> Share:
        if name not in self.shares:
            self.run.ledger.recall(Scope([memory_item(name)]))
            self.shares[name] = Share(self, name, self.run.table(name), [])
        return self.shares[name]

    def loaded_files(self) -> Iterator[tuple[Share, Record[LoadedFile]]]:
        """Among the records that have been read, those of files whose rows are in its tables."""
        ledger, (own,) = self.run.ledger, self.scene.lineage.writes[self.step]
        for target in ledger.targets:
            name = target.removesuffix(self._member.facts.lane)
            if own.match(name.lower()) is not None:
                share = self.share_of(TableName.parse(name, ""))
                records = (share.loaded(r.item) for r in ledger.about(LoadedFile, target))
                yield from ((share, record) for record in records if record)

    def _is_tied(self, cause: Cause) -> bool:
        """Whether its files are its own, by a variable."""
        return any(name in cause.values for name in self.role.uses)

    def _answer(self, cause: Cause) -> Record[Answer] | None:
        return self.run.ledger.latest(Answer, self._member.target, cause.item)

    def _judge_unseen(self, cause: Cause) -> None:
        """For a cause whose file has not come yet, or has been written over."""
        answer, share = self._answer(cause), self._share_for(cause.values)
        pattern, role = self._pattern.bind(cause.values), self.role
        is_overtaken = bool(cause.overtaken.intersection(role.sources))
        blocker = cause.stopped
        if not (blocker or is_overtaken):
            loaded = self.run.ledger.about(LoadedFile, share.target) if share else ()
            is_owed = self._is_tied(cause) and (role.mode.overwrites or not self.feed.is_watching)
            if answer or not is_owed or any(pattern.match(r.item) is not None for r in loaded):
                return
            blocker = Verdict("waiting", f"No file matches {pattern} yet.", lacks_source=True)
        turn = self.finder.turn(cause.values)
        holds_other = bool(share and role.mode.overwrites and not share.holder.endswith(turn))
        work = Work(self._member.target, cause.item, str(share.name if share else self._table),
                    cause.values, rank(cause.values), {})  # fmt: skip
        past = answer and Past(answer.outcome, answer.run, answer.time, {})
        if past is None and cause.is_past:
            return
        setting = Setting(
            is_outranked=any(
                not self.scene.roles[s].is_needed for s in cause.overtaken if s in role.sources
            ),
            is_wanted=self._is_wanted and holds_other,
            must_return=holds_other and bool(share and share.top.endswith(turn)),
            lacks_source=is_overtaken,
            blocker=blocker,
        )
        verdict = self.scene.judge(work, past, setting)
        self._unseen[cause.item] = Entry(work, replace(verdict, is_news=False))

    @property
    def has_chores(self) -> bool:
        return any(share.notes or share.is_stale for share in self.shares.values())

    def is_behind(self) -> bool:
        return any(share.holder != share.top for share in self.shares.values())

    def _entry(self, arrival: Arrival) -> Entry | None:
        share, path = self._share_for(arrival.values), arrival.path
        return share.entries.get(path) if share else self.nameless.get(path)

    def onward(self) -> list[Cause]:
        if self.step.takes_trigger:
            stops = ((entry, stopping(self.step, entry)) for entry in self.entries)
            waiting = {_key(e.work.values): stop for e, stop in stops if stop and e.work.values}
            after = (self._after_own(cause, waiting) for cause in self.causes)
            return list(filter(None, after))
        return [self._after_others(c, self._found.get(at, [])) for at, c in enumerate(self.causes)]

    def _after_own(self, cause: Cause, waiting: dict[object, Verdict]) -> Cause | None:
        """None if its file was skipped, or is gone and not in the table."""
        if cause.stopped:
            return cause
        share, path = self._share_for(cause.values), cause.item
        entry = share.entries.get(path) if share else self.nameless.get(path)
        stop = firmest(
            [stopping(self.step, entry) if entry else None, waiting.get(_key(cause.values))]
        )
        if stop or not share:
            return replace(cause, stopped=stop) if stop or not path else None
        record = share.latest(path)
        if record and record.outcome == "undone":
            commit = record.facts.commit
            results = cause.results | {self.step: commit}
            return replace(
                cause,
                digest="undone",
                time=commit,
                results=results,
                is_undone=True,
                last_of=record.facts.last_of,
            )
        if path and not (entry and record) and not (record := share.loaded(path)):
            return None
        if record and record.outcome == "skipped":
            return None
        path = path or str(cause.values.get(FILE_VARIABLE, ""))
        is_overtaken = (
            self.role.is_shared and self.finder.ranks(path, cause.values)[1] != share.holder
        )
        loaded = share.loaded(path)
        commit = loaded.facts.commit if loaded else 0
        return replace(
            cause,
            digest=record.facts.digest if record else "",
            former=loaded.facts.moved_from if loaded else "",
            time=commit,
            results=cause.results | {self.step: commit},
            overtaken=cause.overtaken | {self.step} if is_overtaken else cause.overtaken,
        )

    def _after_others(self, cause: Cause, arrivals: list[Arrival]) -> Cause:
        if cause.stopped:
            return cause
        is_fetched = any(source.fetches == "file" for source in self.role.sources)
        commits, undone, stops, holds = [], [], [], []
        for arrival in arrivals:
            entry, share = self._entry(arrival), self._share_for(arrival.values)
            # A file that is not the cause's own, held or left for the next slot, holds up nothing.
            is_aside = entry is not None and (
                (entry.verdict.kind == "held" and not (is_fetched or self._is_tied(cause)))
                or (entry.verdict is _NEXT_SLOT and bool(share and share.table))
            )
            stops.append(stopping(self.step, entry) if entry and not is_aside else None)
            if share and (loaded := share.loaded(arrival.path)):
                commits.append(loaded.facts.commit)
            elif share and (last := share.latest(arrival.path)) and last.outcome == "undone":
                undone.append(last.facts.commit)
            holds.append(bool(share and share.holder == arrival.delivery))
        if unseen := self._unseen.get(cause.item):
            answer, share = self._answer(cause), self._share_for(cause.values)
            stops.append(stopping(self.step, unseen))
            commits.append(answer.facts.commit if answer else 0)
            holds.append(bool(share and share.holder.endswith(self.finder.turn(cause.values))))
        is_overtaken = self.role.is_shared and not any(holds)
        commit = max([*commits, *undone], default=0)
        if undone and not commits and self._is_tied(cause):
            every = (self.scene.roles[step].uses for step in self.feed.steps)
            own = tuple(uses for uses in every if {*uses} >= {*self.role.uses})
            cause = replace(cause, is_undone=True, last_of=own)
        return replace(
            cause,
            commit=max(commit, cause.commit),
            time=max(commit, cause.time),
            results=cause.results | {self.step: commit},
            overtaken=cause.overtaken | {self.step} if is_overtaken else cause.overtaken,
            stopped=firmest(stops),
        )

    def answers(self) -> Iterable[Record[Facts]]:
        """For causes whose files are in, where the files themselves may not show that later."""
        is_shared = any(self.scene.roles[source].is_shared for source in self.role.sources)
        if self.step.takes_trigger or (self.feed.is_watching and not is_shared):
            return
        outdated = any(entry.verdict.kind == "outdated" for entry in self.entries)
        for cause in self.onward():
            if cause.item and self._is_tied(cause) and not (cause.stopped or outdated):
                old, definition = self._answer(cause), self._member.facts.definition
                facts = Answer(definition=definition, commit=cause.results.get(self.step, 0))
                if old is None or old.facts != facts:
                    yield Record(self._member.target, cause.item, facts)

    def accepted(self, entry: Entry) -> list[Record[Facts]]:
        if entry.blob and (share := self._share_for(entry.work.values)):
            return share.accepted(entry)
        facts = Answer(definition=self._member.facts.definition, destination=entry.work.output)
        return [self.run.record(self.step, self._member.target, entry.work.part, facts, "skipped")]


def _key(values: Values) -> object:
    return frozenset(item for item in values.items() if item[0] != FILE_VARIABLE)
