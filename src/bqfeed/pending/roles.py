"""The part that each step plays among the others, which follows from what they read and write."""

from functools import cached_property

from msgspec import Struct

from bqfeed.columns.own import SOURCE_FILE
from bqfeed.digest import fingerprint
from bqfeed.patterns import Value, Values
from bqfeed.pending.causes import FILE_VARIABLE
from bqfeed.pending.lineage import Lineage
from bqfeed.ranks import has_digit
from bqfeed.run import Run
from bqfeed.spec.models import Load, Writes
from bqfeed.spec.resolved import Feed, Step
from bqfeed.sqltext.filters import Filter, filters_in
from bqfeed.sqltext.words import goes_by_clock, names_in, selects_all
from bqfeed.writing.modes import Mode, mode_of
from bqfeed.writing.watches import Audience, Each


class Role(Struct, kw_only=True):
    # For a step that writes no table, it is the base class, which claims nothing.
    mode: type[Mode]
    # The steps that write what it reads: earlier in its feed, and in the feeds before that.
    sources: list[Step]
    lookups: list[Step]
    # The variables that its result depends on, a work table's among them; and those of a part.
    uses: tuple[str, ...]
    parts_by: tuple[str, ...]
    overwrites: bool
    # Its values overwrite one another. What it writes is then a work table.
    is_shared: bool
    # For a load: the text variables that one delivery may span, and whether it surely does.
    shops: dict[str, bool] = {}
    # With the definitions of the sources whose results are not its own value's.
    definition: str = ""
    filters: tuple[Filter, ...] = ()
    # Whether it runs when its feed's download has changed, and not at every slot.
    follows_download: bool = False
    # Whether it has one result, which is kept up with every table that it reads.
    is_current: bool = False
    # Whether a repeated query may take back its earlier rows: when asked, and unasked.
    can_take_back: bool = False
    takes_back: bool = False
    # Whether it may be done again unasked: for changed rows, and to bring a value back.
    is_repeatable: bool = True
    can_return: bool = True
    # Whether a late value goes through it, and then the greatest again.
    is_needed: bool = False
    # Whether values go through it and the steps that read it in turn; other feeds too.
    takes_turns: bool = False
    passes_on: bool = False
    # Whether the greatest value goes again after a late one, even one that it passed over.
    looks_back: bool = False
    # Whether its values share a destination in which the last to run has the last word.
    is_ordered: bool = False

    def gathers(self, name: str, value: Value) -> bool:
        """Numbered folders, such as batch_7, follow one another."""
        return name in self.shops and (self.shops[name] or not has_digit(str(value)))

    def gathered(self, values: Values) -> Values:
        """As later steps go by them: alike for all the files of a delivery."""
        unsure = (name for name, is_sure in self.shops.items() if name in values and not is_sure)
        return {**values, **{name: "" for name in unsure if self.gathers(name, values[name])}}


class Roles:
    def __init__(self, run: Run, lineage: Lineage) -> None:
        self._run, self._lineage = run, lineage
        self._roles: dict[Step, Role] = {}

    def __getitem__(self, step: Step) -> Role:
        if step not in self._roles:
            feed, roles = self._run.config.feeds[step.feed], dict[Step, Role]()
            for each in feed.steps:
                roles[each] = self._from_earlier_steps(feed, each, roles)
            for each in reversed(feed.steps):
                self._add_later_steps(each, roles)
            self._roles |= roles
        return self._roles[step]

    def _from_earlier_steps(self, feed: Feed, step: Step, earlier: dict[Step, Role]) -> Role:
        lineage, options = self._lineage, step.options
        mode = mode_of(options) if step.table else Mode
        writers = lineage.sources(step)
        is_script = step.destination is None
        is_blind = step.has_unknown_names or (is_script and not step.reads)
        sources = [s for s in earlier if s in writers or is_blind or s.has_unknown_names]
        emptied = lineage.emptied_by(step) if is_script else []
        overwrites = bool(step.path or step.address or mode.overwrites or emptied)
        keeps_one_result = not step.files and _on_rewrite(step) == "replace"
        inherited = {
            name
            for source in sources
            if earlier[source].is_shared and not keeps_one_result
            if source.destination or source in self._emptiers(step, earlier)
            for name in earlier[source].uses
            if not earlier[source].shops.get(name)
        }
        if step.takes_trigger and mode.overwrites and self._names_each_file(step):
            inherited.add(FILE_VARIABLE)
        names = (*feed.variables, FILE_VARIABLE)
        uses = tuple(name for name in names if name in step.uses or name in inherited)
        role = Role(
            mode=mode,
            sources=sources,
            lookups=[s for s in writers if s.feed in lineage.upstream[feed.name]],
            uses=uses,
            parts_by=uses,
            overwrites=overwrites,
            shops=_shops(feed, step, mode),
            is_shared=overwrites
            and step.fetches != "series"
            and bool({*uses} - _names_in_destination(step)),
            can_return=not is_script or len(emptied) == len(lineage.writes[step]) > 0,
        )
        role.is_ordered = role.is_shared
        coarser = [s for s in sources if not s.files and not {*uses} <= {*earlier[s].uses}]
        role.definition = fingerprint(step.definition, [earlier[s].definition for s in coarser])
        if step.sends:
            # What was sent is never outdated by an edit: the next sending follows that.
            role.definition, role.is_repeatable = "", step.is_repeatable
        elif not (step.files or step.fetches):
            self._add_query(role, feed, step, earlier)
        return role

    def _emptiers(self, step: Step, earlier: dict[Step, Role]) -> list[Step]:
        reads = self._lineage.reads(step)
        return [
            script
            for script in earlier
            if step.has_unknown_names
            or any(e.overlaps(table) for e in self._lineage.emptied_by(script) for table in reads)
        ]

    def _names_each_file(self, step: Step) -> bool:
        return isinstance(step.options, Load) and step.options.files == "latest"

    def _add_query(self, role: Role, feed: Feed, step: Step, earlier: dict[Step, Role]) -> None:
        lineage, mode, on_rewrite = self._lineage, role.mode, _on_rewrite(step)
        writers = [lineage.writers([table]) for table in lineage.tables_read(step)]
        by_clock = any(map(goes_by_clock, step.statements))
        role.can_take_back = not (by_clock or any(step in each for each in writers))
        if on_rewrite:
            role.takes_back = on_rewrite == "replace"
        elif role.can_take_back and feed.is_watching:
            # Rows that have left a work table, or another program's table, are not thereby wrong.
            is_lasting = bool(writers) and all(w and all(map(_lasts, w)) for w in writers)
            # What comes again for a time, or for a row's value, is a correction.
            is_dated = any(name in feed.dates or name in feed.each for name in role.uses)
            is_log = not role.uses and (mode.accumulates or mode.keeps_log)
            role.takes_back = is_dated or (is_lasting and not is_log)
        elif role.can_take_back:
            role.takes_back = not (mode.accumulates and role.uses) or "run_time" in role.uses
        is_safe = role.overwrites or role.takes_back or not mode.accumulates
        role.is_repeatable = bool(step.is_repeatable and step.destination and is_safe)
        if feed.is_watching:
            by_name = {name.lower(): name for name in role.uses}
            found = (each for sql in step.statements for each in filters_in(sql))
            role.filters = tuple(
                f._replace(variable=by_name[f.variable]) for f in found if f.variable in by_name
            )
            # A marker says when its feed's tables are ready, and nothing else does.
            is_gated = feed.files and not any(each.takes_trigger for each in earlier)
            role.is_current = role.is_repeatable and not (role.uses or is_gated)
            is_pinned = any(f.low == f.high for f in role.filters)
            reads_history = not all(
                w and all(s in earlier and earlier[s].is_shared for s in w) for w in writers
            )
            role.looks_back = role.is_shared and reads_history and not is_pinned
            # Without a sequence, only the order of the queries says which row of a key is newer.
            if mode.is_keyed and isinstance(step.options, Writes) and not step.options.sequence_by:
                role.is_ordered = bool({*role.uses} - _names_in_destination(step))
            return
        own = [s for s in earlier if s.fetches or s.files or earlier[s].follows_download]
        role.follows_download = (
            bool(feed.schedule and feed.steps[0].fetches and role.sources)
            and not (role.uses or by_clock or feed.uses_time)
            and all(w and {*w} <= {*own, step} for w in writers)
        )
        if role.follows_download:
            role.is_current = role.is_repeatable = True
            role.takes_back = False
        elif step.destination is None or not role.overwrites:
            # Each slot has a moment of its own to describe.
            if mode.is_keyed or not role.uses:
                role.parts_by = tuple(dict.fromkeys((*role.uses, "run_time")))

    def _add_later_steps(self, step: Step, roles: dict[Step, Role]) -> None:
        role, feeds = roles[step], self._run.config.feeds
        readers = [later for later, its in roles.items() if step in its.sources]
        if step.destination is None:
            role.is_needed = True
            role.takes_turns = bool(role.uses and readers)
        if not role.is_shared:
            return
        keepers = [
            later
            for name, triggers in self._lineage.triggers.items()
            if step in triggers
            for later in feeds[name].steps
            if later.destination is None or (later.table and not mode_of(later.options).overwrites)
        ]
        role.passes_on = bool(keepers) or any(roles[reader].passes_on for reader in readers)
        # Another feed cannot tell the greatest value's return from new rows.
        role.is_needed |= bool(keepers) and all(
            later.table and not mode_of(later.options).accumulates for later in keepers
        )
        role.is_needed |= any(
            roles[reader].is_needed
            or _names_in_destination(reader)
            or (roles[reader].uses and not roles[reader].is_shared)
            for reader in readers
        )
        role.takes_turns |= role.passes_on or (role.is_needed and bool(readers))

    def audience(self, step: Step) -> Audience:
        readers = () if self[step].is_shared else self._filtering.get(step, ())
        picked = sorted({each.picked for reader in readers for each in self[reader].filters})
        each = [self.each(feed) for feed in self._run.config.feeds.values() if feed.each]
        sees_source = any(
            SOURCE_FILE in names_in(sql) or selects_all(sql)
            for reader in readers
            for sql in reader.statements
        )
        key = self._lineage.keys(step)[0]
        return Audience(key, tuple(picked), tuple(dict.fromkeys(each)), sees_source)

    @cached_property
    def _filtering(self) -> dict[Step, list[Step]]:
        """For each step, those that pick rows from its table by a variable."""
        readers: dict[Step, list[Step]] = {}
        for feed in self._run.config.feeds.values():
            for step in (step for step in feed.steps if step.uses and self[step].filters):
                for source in (*self[step].sources, *self[step].lookups):
                    readers.setdefault(source, []).append(step)
        return readers

    def each(self, feed: Feed) -> Each:
        name = self._run.table_name(feed.tables[0], {})
        expressions = tuple(feed.each.values())
        return Each(name, expressions, f"each:{fingerprint(str(name), expressions)}:")


def _shops(feed: Feed, step: Step, mode: type[Mode]) -> dict[str, bool]:
    options, pattern = step.options, step.files
    if not (isinstance(options, Load) and pattern and step.table and step.takes_trigger):
        return {}
    texts = [v.name for v in pattern.variables if not (v.format or v.name in step.table.names)]
    if options.snapshot and any(variable.format for variable in pattern.variables):
        return dict.fromkeys(texts, True)
    later = {name for other in feed.steps if other is not step for name in other.uses}
    return {
        name: name in options.path_columns or not pattern.has_wildcard
        for name in (texts if options.files == "all" and mode.overwrites else ())
        if name in options.path_columns or name not in later
    }


def _on_rewrite(step: Step) -> str | None:
    return step.options.on_rewrite if isinstance(step.options, Writes) else None


def _names_in_destination(step: Step) -> set[str]:
    return step.destination.names if step.destination else set()


def _lasts(writer: Step) -> bool:
    return bool(writer.table) and not mode_of(writer.options).overwrites
