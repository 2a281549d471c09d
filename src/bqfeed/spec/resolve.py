"""Models to a Config, reporting whatever is wrong beyond the shape of the YAML."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from bqfeed.connections.options import ConnectionOptions
from bqfeed.declared import parse_column, parse_partitioning, parse_schema
from bqfeed.digest import fingerprint
from bqfeed.errors import SYSTEM_HINTS, ConfigError, Error, suggest
from bqfeed.names import check_path, table_pattern
from bqfeed.options import Place
from bqfeed.patterns import Pattern, Secret, Variable, Wildcard
from bqfeed.schema import find
from bqfeed.spec import outside, rules
from bqfeed.spec.decode import Places
from bqfeed.spec.definitions import definition_of, question_of
from bqfeed.spec.graph import connect, qualified
from bqfeed.spec.models import (
    Checked,
    Environment,
    Export,
    FeedOptions,
    Fetch,
    Load,
    Python,
    Recipe,
    Send,
    Spec,
    StepOptions,
    Writes,
)
from bqfeed.spec.python_call import file_of, read_call
from bqfeed.spec.resolved import Config, Feed, Step
from bqfeed.sqltext.references import references
from bqfeed.sqltext.routines import needed_by, routines_in
from bqfeed.sqltext.words import parameters_in, reads_clock

_TABLE_NAME = re.compile(r"(([\w:.-]+\.)?\w+\.)?[\w -]+")


def read_text(folder: Path, path: str, *, is_optional: bool = False) -> str:
    try:
        return (folder / path).read_text("utf-8-sig")
    except OSError as error:
        if is_optional and isinstance(error, FileNotFoundError):
            return ""
        hint = SYSTEM_HINTS.get(error.errno or 0, "")
        raise ConfigError(f"{path} cannot be read: {error.strerror}.", hint=hint) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text.", hint="Save it as UTF-8.") from None


def resolve(spec: Spec, folder: Path, env: str, places: Places) -> Config:
    environments = {"local": Environment()} | spec.environments
    if env not in environments:
        places.raise_problems()
        raise ConfigError(f'There is no environment "{env}".', hint=suggest(env, environments))
    environment = environments[env]
    config = Config(
        folder=folder,
        env=env,
        environment=environment,
        dataset=spec.dataset,
        vars=spec.vars | environment.vars,
    )
    resolver = _Resolver(config, places)
    for name, each in spec.environments.items():
        resolver.report_all(("environments", name), rules.of_environment(name, each))
    shared = rules.of_shared_ledger(config.env, spec.environments)
    resolver.report_all(("environments", config.env), shared)
    if not re.fullmatch(r"\w+", spec.dataset):
        places.report(("dataset",), "A dataset's name holds letters, digits and _ only.")
    resolver.connections(spec.connections)
    for index, pattern in enumerate(spec.functions):
        resolver.functions(("functions", index), pattern)
    feeds = [resolver.feed(name, options) for name, options in spec.feeds.items()]
    config.feeds = {feed.name: feed for feed in connect(feeds, config, places)}
    places.raise_problems()
    return config


class _Resolver:
    def __init__(self, config: Config, places: Places) -> None:
        self._config = config
        self._places = places
        # The columns of the tables that the recipes so far make, where they are known.
        self._recipe_columns: dict[str, list[str]] = {}

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Report a failure at this place, and carry on."""
        try:
            yield
        except Error as error:
            self._places.report(place, error.message, error.hint)

    def report_all(self, place: Place, problems: Iterator[rules.Mistake]) -> None:
        for key, message, hint in problems:
            self._places.report((*place, key), message, hint)

    def connections(self, given: dict[str, ConnectionOptions]) -> None:
        config = self._config
        own = config.environment.connections
        for name in given | own:
            place = (
                ("connections", name)
                if name in given
                else ("environments", config.env, "connections", name)
            )
            with self.at(*place, "url"):
                link = outside.link_of(
                    name, given.get(name) or own[name], own.get(name), config.vars
                )
                config.links[name] = link
                self.report_all(place, outside.of_link(link))

    def functions(self, place: Place, pattern: str) -> None:
        folder = self._config.folder
        with self.at(*place):
            if not (files := sorted(folder.glob(check_path(pattern)))):
                raise Error(f"No file matches {pattern}.")
            for file in files:
                path = file.relative_to(folder).as_posix()
                self._config.functions[path] = read_text(folder, path)

    def feed(self, name: str, options: FeedOptions) -> Feed:
        place = ("feeds", name)
        feed = Feed(options=options, name=name)
        self.report_all(place, rules.of_feed(options, self._config))
        for index, trigger in enumerate(options.trigger):
            at = (*place, "trigger", index)
            self.report_all(at, rules.of_trigger(trigger, alone=len(options.trigger) == 1))
            feed.schedule, feed.timezone = trigger.schedule, trigger.timezone
            with self.at(*at, "file" if trigger.file else "table"):
                if trigger.file:
                    feed.files += (self._path(trigger.file, None),)
                elif trigger.table:
                    feed.tables += (self._table(trigger.table, None),)
                    feed.each = trigger.each
                    if feed.each and not feed.tables[-1].is_literal:
                        raise Error("With `each`, the table's name holds no variable and no *.")
            for sql in trigger.each.values():
                self._parameters(sql, [*self._config.vars], (*at, "each"))
        if any(t.file or t.table for t in options.trigger) and not feed.is_watching:
            return feed  # every use of the faulty trigger's variables would be reported too
        kinds = [given.kind for given in options.steps]
        for index, given in enumerate(options.steps):
            number = (
                f" {kinds[: index + 1].count(given.kind)}" if kinds.count(given.kind) > 1 else ""
            )
            step = Step(options=given, feed=name, name=given.name or given.kind + number)
            self._resolve_step(step, feed, (*place, "steps", index))
            feed.steps.append(step)
        return feed

    def _resolve_step(self, step: Step, feed: Feed, place: Place) -> None:
        options, known = step.options, feed.variables
        step.location = self._places.locate(place)
        self.report_all(place, rules.of_step(options))
        asked = set[str]()
        if isinstance(options, Fetch | Send):
            # A connection that is at fault has been reported where it stands.
            if (
                options.connection in self._config.links
                or ("connections", options.connection) not in self._places.marks
            ):
                with self.at(*place, "connection"):
                    step.link = outside.link_for(options, self._config)
        if isinstance(options, Fetch) and step.link:
            asked = self._resolve_fetch(step, options, feed, place)
        if isinstance(options, Send) and step.link:
            asked = self._resolve_send(step, options, feed, place)
        if isinstance(options, Export):
            with self.at(*place, "to"):
                step.path = self._path(options.to, known, stars=1)
        if isinstance(options, Load):
            with self.at(*place, "from"):
                self._resolve_files(step, options, feed)
            known = list(dict.fromkeys([*known, *(step.files.names if step.files else ())]))
            self.report_all(place, rules.of_load_in_feed(step, feed, known))
        elif isinstance(options, Checked) and (source := getattr(options, "source", "")):
            with self.at(*place, "from"):
                step.source_table = self._table(source, known)
        if isinstance(options, Writes):
            self._resolve_table(step, options, known, place)
        if isinstance(options, Checked):
            step.maximum_bytes_billed = options.maximum_bytes_billed
        mentioned, code = set(map(str.lower, asked)), ""
        if isinstance(options, Checked):
            mentioned |= self._resolve_sql(step, known, place)
        if isinstance(options, Recipe):
            mentioned |= self._resolve_recipe(step, options, known, place)
        if isinstance(options, Python):
            step.is_repeatable = False
            with self.at(*place, "call"):
                code, parameters = read_call(self._config.folder, options.call)
                mentioned |= set(map(str.lower, parameters))
                if file := file_of(self._config.folder, options.call.partition(":")[0]):
                    step.project_files += (file.relative_to(self._config.folder).as_posix(),)
        mentioned |= _names_in(step.sends, step.files, step.source_table, *step.joined.values())
        step.reads_by_trigger = any(name.lower() in mentioned for name in feed.variables)
        mentioned |= _names_in(step.path, step.to, step.address, *step.tables)
        mentioned |= {name.lower() for name in getattr(options, "path_columns", ())}
        step.uses = tuple(name for name in feed.variables if name.lower() in mentioned)
        functions = self._functions_of(step)
        self._resolve_reads(step, functions)
        constants = {k: v for k, v in self._config.vars.items() if k.lower() in mentioned}
        step.definition = definition_of(step, constants, functions, code)
        step.question = question_of(step, constants)
        step.fingerprint = fingerprint(
            replace(options, name=""),
            step.sql,
            step.declared,
            self._config.vars,
            *filter(None, [code]),
            *functions,
        )
        if feed.tables and any(map(reads_clock, step.statements)):
            self._config.warnings.append(rules.clock_warning(step, feed))

    def _resolve_fetch(self, step: Step, options: Fetch, feed: Feed, place: Place) -> set[str]:
        """Returns the variables of its request."""
        assert step.link
        mistakes = list(outside.of_fetch(options, step.link))
        self.report_all(place, iter(mistakes))
        known = [*feed.variables, *["cursor"] * bool(options.cursor)]
        with self.at(*place, "url" if options.url else "path"):
            if options.url:
                step.remote = self._url(options.url, known)
            elif step.link.kind.lands == "files":
                step.remote = self._name(options.path.removeprefix("./"), None, known, 0)
            else:
                step.remote = self._pattern(options.path, known, [])
        for key, text in options.params.items():
            self._check_text(text, known, (*place, "params", key))
        used = outside.names_in(*outside.request_texts(options))
        with self.at(*place, "to"):
            to = self._path(options.to.removesuffix("/"), feed.variables)
            if step.remote and not mistakes:
                outside.place_landing(step, feed, to, used)
                check_path(str(step.path))
        return used

    def _resolve_send(self, step: Step, options: Send, feed: Feed, place: Place) -> set[str]:
        """Returns the variables of its words."""
        assert step.link
        self.report_all(place, outside.of_send(options, step.link))
        step.is_repeatable = step.link.kind.sends == "folder"
        words = {"subject": options.subject, "text": options.text, "to": " ".join(options.to)}
        for key, text in words.items():
            self._check_text(text, feed.variables, (*place, key))
        if step.is_repeatable and options.to:
            with self.at(*place, "to"):
                step.to = self._name(options.to[0].removesuffix("/"), feed.variables, [], 0)
        with self.at(*place, "from"):
            step.sends = self._files_for(options, feed, Export)
            step.address = outside.address_of(step).bind(self._config.vars) if step.sends else None
        return outside.names_in(*words.values())

    def _check_text(self, text: str, known: list[str], place: Place) -> None:
        for name in sorted(outside.names_in(text) - {*known, *self._config.vars}):
            hint = _variable_hint(name, [*known, *self._config.vars])
            self._places.report(place, f"There is no variable {{{name}}} here.", hint)

    def _functions_of(self, step: Step) -> list[str]:
        """The text of the project's functions that it calls."""
        defined = (each for text in self._config.functions.values() for each in routines_in(text))
        return [routine.rest for routine in needed_by("\n".join(step.statements), defined)]

    def _resolve_reads(self, step: Step, functions: list[str]) -> None:
        found = [references(sql) for sql in (*step.statements, *functions)]
        named = map(table_pattern, sorted({name for each in found for name in each.read}))
        step.reads = (*filter(None, [step.source_table]), *step.joined.values(), *named)
        step.has_unknown_names = any(each.has_unknown_names for each in found)

    def _resolve_recipe(
        self, step: Step, options: Recipe, known: list[str], place: Place
    ) -> set[str]:
        """Follow its columns, and return the variables that its expressions mention."""
        from bqfeed.recipes.outline import outline

        def note_table(text: str) -> None:
            step.joined[text] = self._table(text, known)

        source = str(qualified(step.source_table, self._config)) if step.source_table else ""
        given = self._recipe_columns.get(source, [])
        expressions, faults, names = outline(options.transforms, given, note_table)
        takes_its_columns = (
            options.write_mode == "replace" and options.on_schema_change == "add_columns"
        )
        # Other names are cleaned on their way into a table.
        is_plain = all(name.isidentifier() and name.isascii() for name in names)
        if step.tables and takes_its_columns and is_plain and not step.declared:
            self._recipe_columns[str(qualified(step.tables[0], self._config))] = names
        for fault in faults:
            self._places.report((*place, *fault.place), fault.message, fault.hint)
        step.statements += tuple(sql for _, sql in expressions)
        step.locations = self._places.within(place)
        mentioned: set[str] = set()
        for at, sql in expressions:
            mentioned |= self._parameters(sql, [*self._config.vars, *known], (*place, *at))
        return mentioned

    def _parameters(self, sql: str, usable: list[str], place: Place) -> set[str]:
        names = parameters_in(sql)
        for name in sorted(names - set(map(str.lower, usable))):
            message = f"There is no variable @{name} here."
            self._places.report(place, message, _variable_hint(name, usable))
        return names

    def _files_for(
        self, options: Load | Send, feed: Feed, maker: type[StepOptions]
    ) -> Pattern | None:
        made = [earlier for earlier in feed.steps if isinstance(earlier.options, maker)]
        if options.source:
            return self._path(options.source, None, given=feed.variables)
        if made:
            return made[-1].path
        if len(feed.files) == 1:
            return feed.files[0]
        hint = f"Give `from`, a step `{maker.kind}` before it, or one `file` trigger."
        raise Error(f"{options.kind} does not know which files to read.", hint=hint)

    def _resolve_files(self, step: Step, options: Load, feed: Feed) -> None:
        step.files = self._files_for(options, feed, Fetch)
        # Each file of a series is a whole delivery.
        is_series = any(s.fetches == "series" and s.path is step.files for s in feed.steps)
        if is_series and (options.mode == "replace" or options.snapshot) and not options.files:
            step.options = (
                replace(options, files="latest") if options.mode != "history" else options
            )
        watched = [str(pattern) for pattern in (*feed.files, *feed.tables)]
        step.takes_trigger = not feed.tables and watched == [str(step.files)]

    def _resolve_table(self, step: Step, options: Writes, known: list[str], place: Place) -> None:
        with self.at(*place, "table"):
            if options.table:
                step.table = self._table(options.table, known)
                step.tables = (step.table,)
        with self.at(*place, "partition_by"):
            step.partitioning = (
                parse_partitioning(options.partition_by) if options.partition_by else None
            )
        with self.at(*place, "schema_file"):
            if options.schema_file:
                step.project_files += (options.schema_file,)
                step.declared = parse_schema(read_text(self._config.folder, options.schema_file))
        for name, type in options.columns.items():
            with self.at(*place, "columns", name):
                column, earlier = parse_column(name, type), find(step.declared, name)
                step.declared = tuple(column if f is earlier else f for f in step.declared)
                step.declared += () if earlier else (column,)

    def _resolve_sql(self, step: Step, known: list[str], place: Place) -> set[str]:
        """Read the step's SQL, and return the variables that it and its conditions mention."""
        options: StepOptions = step.options
        file = getattr(options, "query_file", "")
        step.project_files += (file,) if file else ()
        with self.at(*place, "query_file"):
            step.sql = (
                read_text(self._config.folder, file) if file else getattr(options, "query", "")
            )
        if isinstance(options, Writes) and not options.table:
            step.tables = tuple(Pattern([name]) for name in sorted(references(step.sql).filled))
        holds = options.checks.holds if isinstance(options, Checked) and options.checks else ()
        conditions = {
            "delete_when": getattr(options, "delete_when", ""),
            "checks": "\n".join(holds),
        }
        step.statements = tuple(filter(None, (step.sql, conditions["delete_when"], *holds)))
        mentioned: set[str] = set()
        for key, sql in ({"query_file" if file else "query": step.sql} | conditions).items():
            # A load's batch mixes many values of its variables.
            usable = [*self._config.vars, *([] if isinstance(options, Load) else known)]
            mentioned |= self._parameters(sql, usable, (*place, key))
        return mentioned

    def _pattern(self, text: str, known: list[str] | None, given: list[str]) -> Pattern:
        """Parse it and fill in `vars`. With no `known` names, it is to be matched."""
        pattern = Pattern.parse(text).bind(self._config.vars)
        if known is None:
            Pattern(v for v in pattern.variables if v.name not in given).check_matchable()
        elif unknown := sorted(pattern.names - set(known)):
            hint = _variable_hint(unknown[0], [*known, *self._config.vars])
            raise Error(f"There is no variable {{{unknown[0]}}} here.", hint=hint)
        return pattern

    def _name(self, text: str, known: list[str] | None, given: list[str], stars: int) -> Pattern:
        pattern = self._pattern(text, known, given)
        if any(isinstance(part, Secret) for part in pattern.parts):
            raise Error(
                "A secret may stand only in a connection or a request.", hint="Use `vars` here."
            )
        wildcards = "".join(part.text for part in pattern.parts if isinstance(part, Wildcard))
        if known is not None and len(wildcards) > stars:
            raise Error(f'"{text}" may hold {"only one" if stars else "no"} *.')
        return pattern

    def _path(
        self, text: str, known: list[str] | None, *, given: list[str] | None = None, stars: int = 0
    ) -> Pattern:
        pattern = self._name(text.removeprefix("./"), known, given or [], stars)
        check_path(str(pattern))
        return pattern

    def _table(self, text: str, known: list[str] | None) -> Pattern:
        pattern = self._name(text, known, [], stars=0)
        sample = "".join(part if isinstance(part, str) else "x" for part in pattern.parts)
        if not _TABLE_NAME.fullmatch(sample):
            hint = "Write table, dataset.table or project.dataset.table."
            raise Error(f'"{text}" is not the name of a table.', hint=hint)
        if sample.count(".") != pattern.prefix.count("."):
            hint = "Only `vars` may choose a dataset."
            raise Error(
                "A trigger's variable or a * may stand only in the table's own name.", hint=hint
            )
        return pattern

    def _url(self, text: str, known: list[str]) -> Pattern:
        pattern = self._pattern(text, known, [])
        start = ""
        for part in pattern.parts:
            if isinstance(part, Variable):
                if not re.match(r"https?://[^/?]+[/?]", start, re.IGNORECASE):
                    raise Error("A trigger's variable may not stand in a URL's host.")
                break
            secret = "x" if start else "https://x"
            start += secret if isinstance(part, Secret) else str(Pattern([part]))
        if not re.match("https?://.", start, re.IGNORECASE):
            raise Error("A url starts with http:// or https://.")
        return pattern


def _names_in(*patterns: Pattern | None) -> set[str]:
    return {name.lower() for pattern in patterns if pattern for name in pattern.names}


def _variable_hint(name: str, known: list[str]) -> str:
    return suggest(name, known) or "Define it under `vars`, or in the trigger's pattern."
