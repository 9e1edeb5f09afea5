from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Avg, Count

from console.kit import sql
from console.kit.refusal import quote
from loyalty import preferences
from loyalty.ledger import blocks, rejections
from loyalty.ledger.expiry import Expiry, member_ids
from loyalty.ledger.posting import Poster
from loyalty.models import Transaction
from loyalty.rules.batching import Batching
from splitter.engine.component import (
    Context,
    Group,
    HarmlessSettings,
    Result,
    Selection,
    SelfCommitting,
    register,
)
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Run, Step
from splitter.engine.request import Request

# A chunk takes about a second, so that progress shows and a worker can stop soon.
CHUNK_TRANSACTIONS = 20_000
CHUNK_GROUPS = 100

BACKLOG = """
    SELECT member_id, count(*) FROM loyalty_transaction
    WHERE status = 'pending' AND member_id = ANY(%s::bigint[]) GROUP BY 1 ORDER BY 1
"""
# Each member's first rejection in a step, and how many they had.
REJECTIONS = """
    SELECT DISTINCT ON (member_id) member_id, key, reason, count(*) OVER (PARTITION BY member_id)
    FROM loyalty_transaction
    WHERE status = 'rejected' AND member_id = ANY(%s::bigint[]) AND step_id = %s
    ORDER BY member_id, date, id
"""

register(Expiry)


class EngineSettings(HarmlessSettings):
    passes: int
    batching: Batching

    @property
    def identity(self) -> None:
        """A start must not be refused because the continuous engine is at work.

        Each run takes only what is still pending, under its member's lock.
        """


@register
class Engine(SelfCommitting[EngineSettings]):
    """A member fails when a transaction of theirs is rejected. Their others are saved."""

    name = "loyalty"
    label = "Loyalty engine"
    group = Group.AREAS
    summary = "Turn the waiting transactions into points."
    unit = "members"
    settings_type = EngineSettings
    has_failure_limit = False
    panel = "loyalty/panel.html"

    def freeze(self, request: Request) -> EngineSettings:
        self.check(request)
        passes = max(preferences.PASSES.get(), 1)
        return EngineSettings(passes=passes, batching=preferences.batching())

    def next_step(self, context: Context[EngineSettings]) -> Selection | None:
        run, settings = context.run, context.settings
        pending = Transaction.objects.filter(status=Transaction.State.PENDING)
        number = run.steps.count() + 1
        if number == 1 and run.takes_over_id:
            rejections.reopen(Transaction.objects.filter(step__run=run.takes_over_id))
        if number > settings.passes or (number > 1 and not pending.exists()):
            return None
        backlog = pending.values("member").annotate(own=Count("pk"))
        each = int(backlog.aggregate(each=Avg("own"))["each"] or 1)
        most = min(settings.batching.group * CHUNK_GROUPS, CHUNK_TRANSACTIONS)
        size = None if run.request.chunk_size else min(context.chunk_size, most // each or 1)
        return Selection(f"Pass {number}", pending.values("member"), chunk_size=size)

    def process(self, context: Context[EngineSettings], keys: Keys) -> Result:
        poster = Poster(context, context.settings.batching)
        if keys.round:
            _reopen(context, keys)
        broken = context.isolate(keys, partial(_post, poster), nullcontext, to_the_end=True).failed
        rejected = {
            member: _rejection(key, why, count)
            for member, key, why, count in sql.fetch(REJECTIONS, [keys.literal, context.step.pk])
        }
        return Result(failed=rejected | broken)

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return member_ids(keys)

    def halt(self, run: Run) -> Iterable[tuple[Chunk, Result]]:
        blocks.synchronise(run.pk)
        return []

    def finish(self, run: Run) -> None:
        blocks.synchronise(run.pk)
        # What has been retried elsewhere, or discarded, is no longer rejected by this run.
        rejected = Transaction.objects.filter(status=Transaction.State.REJECTED, step__run=run)
        gone = run.counters().get("rejected", 0) - rejected.count()
        blocks.count(run.tasks.get(step=None), processed=0, rejected=-gone, block_updates=0)

    def has_saved_work(self, run: Run) -> bool:
        """Says whether any transaction was processed.

        A member with a rejection has failed, and its other transactions are saved.
        """
        return not run.error and any(run.counters().values())


@transaction.atomic
def _reopen(context: Context[EngineSettings], keys: Keys) -> None:
    task = context.prove()
    reopened = rejections.reopen(
        Transaction.objects.filter(step=context.step, member__in=list(keys))
    )
    blocks.count(task, rejected=-reopened)


def _rejection(key: str, why: str, count: int) -> str:
    others = f", with {count - 1:,} more" if count > 1 else ""
    return f"{quote(key)} was rejected{others}. {why}"


def _post(poster: Poster, keys: Keys) -> Result:
    for members in _groups(sql.fetch(BACKLOG, [keys.literal]), poster.batching.group):
        poster.post(members)
    return Result()


def _groups(backlog: Iterable[tuple[Any, ...]], most: int) -> Iterator[list[int]]:
    """Groups members who have at most so many transactions between them.

    One who has more is alone.
    """
    members: list[int] = []
    total = 0
    for member, count in backlog:
        if members and total + count > most:
            yield members
            members, total = [], 0
        members.append(member)
        total += count
    if members:
        yield members
