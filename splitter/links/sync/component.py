"""The component `link`: takes in what has changed in a table, and then writes back."""

import json
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from django import forms
from django.contrib.auth.models import User

from console.kit.names import NameText
from console.kit.refusal import Unconfirmed
from console.kit.wording import counted
from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Group, Result, Selection, SelfCommitting, cleaned
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Event, Run, Step
from splitter.engine.request import Request
from splitter.imports.file_rows import analyze
from splitter.links.frozen import SyncSettings
from splitter.links.models import Change, Link, Sync
from splitter.links.rules.cells import State
from splitter.links.sync import comparing, outcome, writing_back
from splitter.links.sync.mirror import Mirror, current
from splitter.links.sync.taking_in import take_in
from splitter.links.sync.writing_back import WritingBack
from splitter.links.tables.keys import keys_of
from splitter.links.tables.linked_table import LinkedTable, reading_in_a_run
from splitter.links.tables.mapping import linkage_of
from splitter.links.tables.own_table import OwnTable
from splitter.sources.holds import strain
from splitter.sources.models import ReplicaTarget
from splitter.sources.schema.effects import Effect, dealing_for
from splitter.sources.session import Session
from splitter.sources.source_component import first_contact, require_source
from splitter.sources.work import TooSlow

TAKING_IN, WRITING_BACK, COPYING = "Taking in", "Writing back", "Copying"
# Without an index each chunk reads the whole table, so there had better be few.
UNINDEXED_CHUNK = 100_000


class SyncParameters(forms.Form):
    link = NameText(help_text="The name of the link.")
    only_write_back = forms.BooleanField(
        required=False, help_text="Takes nothing in. Default: it takes in first."
    )
    only_changes = forms.BooleanField(
        required=False,
        help_text="Does not try again what was bad, unknown or refused before. Default: it does.",
    )


class SyncLink(SelfCommitting[SyncSettings]):
    """It needs no receipts: doing a key again finds that nothing is left to do."""

    name = "link"
    label = "Sync a link"
    group = Group.ON_A_SOURCE
    summary = "Take in what has changed in a linked table, and write the results back."
    form = SyncParameters
    settings_type = SyncSettings
    chunk_size = 25_000
    sizes_itself = works_in_portions = is_marked_with_its_work = True
    has_failure_limit = False
    panel = "links/panel.html"

    def freeze(self, request: Request) -> SyncSettings:
        if request.take_over:
            raise takeover.Impossible("Sync it again instead: a new sync finds what is left.")
        given = cleaned(self.form, request.parameters)
        link = Link.find(given["link"])
        require_source(link.source)
        return SyncSettings(
            **given,
            **link.all_limits(),
            source=link.source,
            link_id=link.pk,
            definition=link.definition,
            records_overdue=link.record_overdue and not link.standing.in_step_at,
            further_needs=[] if link.is_out else linkage_of(link.definition).needs(),
        )

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        settings = SyncSettings.of(run)
        link = current(settings.link_id, settings.definition)
        if not again:
            Sync.objects.create(run=run, link=link, takes_in=not settings.only_write_back)

    def next_step(self, context: Context[SyncSettings]) -> Selection | None:
        settings, steps = context.settings, {each.label: each for each in context.run.steps.all()}
        if steps.keys() & {WRITING_BACK, COPYING}:
            return None
        if settings.definition.direction == Link.Direction.OUT:
            with first_contact(context):
                Change.objects.filter(link=settings.link_id).delete()
                return Selection(COPYING, [keys_of([settings.definition.table])], key_type="text")
        with first_contact(context):
            table = context.state(_linked_table)
            is_first = not (steps or settings.only_write_back)
            mirror = Mirror.of(settings.link_id, table, adapts=is_first)
            if is_first and (selection := _to_take_in(context, mirror)):
                return selection
            if steps:
                table.linkage.after_many(steps[TAKING_IN].total)
                analyze("links_row (link_id, key), links_cell", steps[TAKING_IN].total)
            return _to_write_back(context, mirror)

    def process(self, context: Context[SyncSettings], keys: Keys) -> Result:
        session = Session.of(context)
        if context.step.label == TAKING_IN:
            count = min(keys.size, context.sizer.rate_limit or keys.size)
            result = context.isolate(keys.part(0, count), partial(_take_in, context))
            return replace(result, left=keys.size - count)
        if session.is_time_to_look_around(keys.position, keys.size):
            session.evict()
            strain.check(session)
        return _copy(context) if context.step.label == COPYING else _write_back(context, keys)

    def halt(self, run: Run) -> Iterable[tuple[Chunk, Result]]:
        if run.steps.exclude(label=TAKING_IN).exists():
            with Session(run) as session:
                session.end_all()
        return []

    def finish(self, run: Run) -> None:
        outcome.record(run)

    def purge(self, run: Run) -> None:
        ReplicaTarget.objects.filter(run=run).delete()

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return {"": "(no id)"}


def request_for(link: Link, **options: bool) -> Request:
    chosen = {name: True for name, value in options.items() if value}
    return Request(SyncLink.name, parameters={"link": link.name, **chosen})


def _linked_table(context: Context[SyncSettings]) -> LinkedTable:
    settings = context.settings
    options = {"record_overdue": True} if settings.records_overdue else {}
    return LinkedTable(settings.definition, partial(reading_in_a_run, context), **options)


def _to_take_in(context: Context[SyncSettings], mirror: Mirror) -> Selection | None:
    run, table = context.run, mirror.table
    context.report("Comparing the table with what was last read")
    found = comparing.compare(mirror)
    if found.is_suspicious:
        _require_confirmed(context, table, found)
    if not found.count + comparing.add_unsettled(mirror, context.settings.only_changes):
        return None
    comparing.allow_removal(mirror, run.pk)
    size = context.chunk_size
    if not (table.is_indexed or run.request.chunk_size or run.rate_limit):
        size = UNINDEXED_CHUNK
        if found.count > size and (id := table.column_of("id")):
            run.note(f"{table.relation} has no index on {id.name}, so each chunk reads all of it.")
    return Selection(
        TAKING_IN,
        map(keys_of, comparing.changed_keys(size)),
        key_type="text",
        chunk_size=size,
        split="in order" if table.linkage.order else "by rows",
    )


def _require_confirmed(
    context: Context[SyncSettings], table: LinkedTable, found: comparing.Differences
) -> None:
    """An answer holds for the rows that were asked about, and not for more that have gone since."""
    run = context.run
    is_more = Sync.objects.filter(run=run, asked_about__lt=found.gone).exists()
    if run.confirmed_at and not is_more:
        return
    context.commit_aside(
        "UPDATE links_sync SET asked_about = %s WHERE run_id = %s", [found.gone, run.pk]
    )
    fate = table.linkage.when_gone
    raise Unconfirmed(
        f"{found.gone:,} of the link's {counted(found.known, 'row')} are gone from "
        f"{table.relation}. The table may be half loaded, so nothing was changed. "
        f"If you go on, {fate[:1].lower()}{fate[1:]}"
    )


def _to_write_back(context: Context[SyncSettings], mirror: Mirror) -> Selection | None:
    settings, table, sizer = context.settings, mirror.table, context.sizer
    # First, so that whatever commits too late to be found here leaves its note.
    were_changes, _ = Change.objects.filter(link=settings.link_id, is_deletion=False).delete()
    again = [] if settings.only_write_back else [State.ABSENT]
    again += [] if settings.only_changes else [State.REFUSED]
    may_be_due = were_changes or writing_back.has_open(mirror, *again)
    context.report("Finding what to write back")
    if not (table.written and may_be_due and writing_back.find_due(mirror, *again)):
        return None
    effect = Effect(table.relation, "UPDATE", frozenset(each.column.name for each in table.written))
    with table.reading() as connection:
        dealing = dealing_for(connection, [effect], sizer.most, not sizer.adapts)
    bands = writing_back.due_keys(dealing.band if dealing else sizer.most)
    chunks = (chunk for band in bands for chunk in (dealing.chunks(band) if dealing else [band]))
    size = dealing.chunk_size if dealing else None
    return Selection(WRITING_BACK, map(keys_of, chunks), key_type="text", chunk_size=size)


def _take_in(context: Context[SyncSettings], keys: Keys) -> Result:
    mirror = Mirror.of(context.settings.link_id, context.state(_linked_table))
    intake = take_in(mirror, keys, context.run.pk)
    for note in intake.notes:
        # Each chunk counts for itself, and a note for each would bury the run's result.
        is_all = keys.size == context.step.total
        context.run.log(note, Event.Level.NOTE if is_all else Event.Level.INFO)
    return intake.result


def _work(context: Context[SyncSettings]) -> WritingBack:
    return WritingBack(context, context.state(_linked_table))


def _write_back(context: Context[SyncSettings], keys: Keys) -> Result:
    work, sizer = context.state(_work), context.sizer
    while True:
        count, began = sizer.portion(keys.position, keys.size), time.monotonic()
        try:
            result = work.write(
                Mirror.of(context.settings.link_id, work.table), keys.part(0, count)
            )
        except TooSlow:
            sizer.timed_out(keys.position, count)
        else:
            sizer.took(count, time.monotonic() - began, context.settings.statement_timeout)
            return replace(result, left=keys.size - count)


def _copy(context: Context[SyncSettings]) -> Result:
    """Makes a table of ours equal to its export, in one transaction, for its readers' sake."""
    settings, session = context.settings, Session.of(context)
    current(settings.link_id, settings.definition)
    with session.transaction(settings.select_timeout):
        session.prove()
        table = OwnTable(settings.definition, session.connection)
        table.create_and_lock()
        possible = outcome.contents(settings.link_id)
        before = table.require_ours(possible)
        counters, after = table.make_equal(possible)
        # Before the source commits, so that the table is known for ours whether it does or not.
        contents = [each.model_dump() for each in (after, before) if each]
        context.commit_aside(
            "UPDATE links_standing SET contents = %s WHERE link_id = %s",
            [json.dumps(contents), settings.link_id],
        )
    return Result(counters)
