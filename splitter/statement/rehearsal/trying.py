"""Tries the work on a first chunk, rolls it back, and says what the whole run would be."""

import time
from math import ceil
from typing import Any

import psycopg

from console.kit.refusal import Refusal
from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.sources.receipts import own_tables
from splitter.sources.schema.effects import Effect, sizes_of
from splitter.sources.selections import comparison
from splitter.sources.source_component import LABEL, SourceComponent, first_contact
from splitter.sources.work import TooSlow, Work
from splitter.statement.rehearsal import advice, costs, forecast, samples
from splitter.statement.rehearsal.frozen import RehearsalSettings, Report

# A chunk that sizes itself begins small. Each try leaves dead rows behind, so they stay few.
MOST_TRIES = 3


class Rehearsing:
    def __init__(
        self, component: SourceComponent[Any], context: Context[Any], own: RehearsalSettings
    ) -> None:
        self.component, self.context = component, context
        self.takes_over, self.only_counts = own.takes_over, own.only_counts
        self.widths: dict[int, tuple[costs.Widths, costs.Widths]] = {}
        with first_contact(context) as self.session:
            self.examined = component.examine(context)
            self.dealing = self.examined.dealing(context)
            self.warnings = [*self.examined.warnings, *self._check_tables()]

    def report(self) -> Report:
        self.context.report("Counting the keys")
        began, selected = time.monotonic(), self.examined.selected
        count, first = self._count()
        report = Report(
            rows=count,
            key_type=str(selected.key_type),
            chunks=0,
            select_seconds=time.monotonic() - began,
            warnings=[*selected.notes(), *self.warnings],
            sizes_itself=self.context.sizer.adapts,
        )
        with self.session.transaction():
            report.triggers = advice.triggers(self.session.connection, self.examined.effects)
        if first and not self.only_counts:
            self.context.report("Trying a chunk")
            work = self.component.work_for(self.context, self.examined.step)
            self._try_chunks(work, first, report)
            self._forecast(work, first, report)
        return report

    def _count(self) -> tuple[int, Keys | None]:
        """Counts the keys that a run would do, and gives the first of them."""
        selected, size = self.examined.selected, self.context.chunk_size
        if self.takes_over:
            lineage = takeover.find(self.takes_over).lineage()
            if done := takeover.done_in(lineage, LABEL, selected.key_type.engine_type):
                return comparison.not_done(selected, done, size)
        first = None
        for keys in selected.chunks(size):
            first = first or keys
        return selected.count, first

    def _check_tables(self) -> list[str]:
        try:
            if not self.context.settings.safe_to_repeat:
                with self.session.transaction():
                    self.component.prepare_tables(self.context, self.examined.step)
                    raise psycopg.Rollback
        except own_tables.WouldBePublished:
            raise
        except Refusal as refusal:
            return [f"The run would be refused. {refusal}"]
        return []

    def _try_chunks(self, work: Work, first: Keys, report: Report) -> None:
        """Tries the same first keys in the sizes that a run would begin with."""
        sizer, tries = self.context.sizer, 0
        while True:
            keys = first.part(0, min(sizer.size, first.size))
            try:
                result, seconds = self._try(work, keys, with_sample=not tries)
            except TooSlow:
                sizer.timed_out(0, keys.size)
                continue
            sizer.took(keys.size, seconds, self.context.settings.statement_timeout)
            tries += 1
            if not sizer.adapts or tries == MOST_TRIES or min(sizer.size, first.size) <= keys.size:
                break
        report.chunk_keys, report.chunk_seconds = keys.size, seconds
        report.counters = dict(result.counters)
        report.rows_affected = result.counters.get("rows_affected")
        if result.failed:
            key, error = next(iter(result.failed.items()))
            report.warnings.append(
                f"{len(result.failed):,} of the chunk's keys failed, which also slowed it. "
                f"The first is {key}: {error}"
            )
        elif report.rows_affected == 0:
            report.warnings.append("The chunk changed no row. Do the keys fit the statement?")

    def _try(self, work: Work, keys: Keys, with_sample: bool) -> tuple[Result, float]:
        session, key_type = self.session, self.examined.selected.key_type
        effects = (each for each in self.examined.effects if len(each.key) == len(key_type.types))
        effect = next(effects, None) if with_sample else None
        with session.work_transaction(work.needs_snapshot):
            session.watch_client()
            if effect:
                work.settle_texts()
                sampler = samples.Sampler(session.connection, effect, key_type, keys)
                before = costs.widths(session.connection, effect, key_type, keys)
            began = time.monotonic()
            result = work.do(keys)
            seconds = time.monotonic() - began
            if effect:
                after = costs.widths(session.connection, effect, key_type, keys)
                self.widths[effect.table.oid] = before, after
                if rows := sampler.after():
                    samples.leave(self.context.run, rows)
            raise psycopg.Rollback
        return result, seconds

    def _forecast(self, work: Work, first: Keys, report: Report) -> None:
        dealing, connection = self.dealing, self.session.connection
        passes, size = 1, self.context.sizer.size if report.sizes_itself else report.chunk_keys
        if dealing:
            passes, largest = dealing.plan(min(report.rows, dealing.band))
            size = min(size, largest)
        report.chunks, report.is_dealt = ceil(report.rows / size), passes > 1
        share, query = 1.0, work.query(first.part(0, size))
        with self.session.transaction():
            report.plan = advice.plan(connection, query)
            report.warnings[:0] = advice.scans(connection, query, report.chunks)
            if effects := self.examined.effects:
                sizes = sizes_of(connection, effects[0].table)
                share = forecast.share_of_the_time(sizes, passes, effects[0].is_kept)
                cost = sum((self._cost(each, report, passes) for each in effects), costs.Cost())
                report.wal_bytes, report.growth_bytes = int(cost.wal_bytes), int(cost.growth_bytes)
        forecast.add_time(self.context.run, report, share)

    def _cost(self, effect: Effect, report: Report, passes: int) -> costs.Cost:
        tried = report.counters.get(effect.table.shown, report.rows_affected or 0)
        rows = report.rows * tried / report.chunk_keys
        sizes = sizes_of(self.session.connection, effect.table)
        return costs.of_effect(effect, sizes, rows, passes, self.widths.get(effect.table.oid))
