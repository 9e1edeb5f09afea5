"""A chunk's receipt commits with its work, and says what became of its keys.

It names a range: the keys from its position on, without those that its result has `left`. The
engine makes a new chunk of those, whose receipt follows on.

Either database may be ahead: the source after a worker's death or the console's restore, and the
console after a failover in which the source has lost commits.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from django.db.models import QuerySet

from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.chunks import results, takeover
from splitter.engine.component import Result
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Failure, Run, Step
from splitter.sources.connections import Connection
from splitter.sources.frozen import SourceSettings
from splitter.sources.receipts import lost_runs, marker, stored_errors
from splitter.sources.receipts.own_tables import RECEIPT
from splitter.sources.session import Session

ONE = "(run, position, round) = (%s, %s, %s)"
OF_RUN = f"FROM {RECEIPT} WHERE run = %s AND position >= 0"

Name = tuple[int, int]
"""A chunk's position and round."""


def once(
    session: Session, step: Step, keys: Keys, work: Callable[[], Result], one_snapshot: bool
) -> Result:
    """Does the work, unless the source has a receipt for it."""
    connection, name = session.connection, [step.run.uuid, keys.position, keys.round]
    while True:
        with session.work_transaction(one_snapshot):
            if marker.enter(session, step):
                # First, so that a second worker on this chunk waits here for the outcome.
                insert = f"INSERT INTO {RECEIPT} VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
                if not connection.execute(insert, name).rowcount:
                    ((stored,),) = connection.execute(
                        f"SELECT result FROM {RECEIPT} WHERE {ONE}", name
                    )
                    if not _fits(stored, keys.size):
                        raise Refusal(
                            f"The source has a receipt for other keys. {lost_runs.RESTORED}"
                        )
                    return _load(stored)
                result = work()
                connection.execute(
                    f"UPDATE {RECEIPT} SET result = %s WHERE {ONE}",
                    [_dump(result, keys.size), *name],
                )
                return result
        marker.reopen(session)


def settle(
    session: Session, when_closed: Callable[[], None]
) -> Iterator[tuple[Chunk, Result]] | None:
    """Closes the marker, and makes the chunks pending again whose receipts are lost.

    Returns the chunks that have a receipt, but are not yet marked. None if the marker is gone.
    """
    if not marker.close(session):
        return None
    when_closed()
    run, connection = session.run, session.connection
    chunks = Chunk.objects.filter(step__run=run).defer("literal")
    given_up = Failure.objects.filter(run=run, kind=Failure.Kind.CHUNK).values("chunk")
    with session.transaction(session.settings.statement_timeout):
        for chunk in chunks.filter(pk__in=given_up):
            _settle_given_up(connection, run, chunk)
        unmarked = _take_back_what_is_lost(connection, run)
        return _with_their_chunks(chunks.pending(), _read(connection, run, unmarked))


def settle_lineage(session: Session) -> None:
    """Checks that the source agrees on what the runs have done that this one takes over."""
    for earlier in session.run.lineage()[1:]:
        if SourceSettings.of(earlier).safe_to_repeat:
            continue
        if marker.hand_over(session, earlier):
            if _take_back_what_is_lost(session.connection, earlier):
                raise marker.more_was_done(earlier)
        elif (done := takeover.count_done([earlier])) and not _is_confirmed(session.run, earlier):
            raise Unconfirmed(
                f"The source {session.source} knows nothing of run {earlier.pk}, so it may lack "
                f"the {done:,} rows that this run would leave out as done. Is it another database, "
                "or an older copy? Then start a new run instead."
            )


def names(connection: Connection, run: Run) -> set[Name]:
    return set(connection.execute(f"SELECT position, round {OF_RUN}", [run.uuid]))


def counts(connection: Connection, run: Run, counter: str) -> dict[Name, int]:
    """Reads one counter from each of the run's receipts."""
    found = connection.cursor().stream(f"SELECT position, round, result {OF_RUN}", [run.uuid])
    return {
        (position, round): _load(each).counters.get(counter, 0) for position, round, each in found
    }


def _is_confirmed(run: Run, earlier: Run) -> bool:
    return any(each.confirmed_at for each in run.lineage() if each.pk > earlier.pk)


def _take_back_what_is_lost(connection: Connection, run: Run) -> set[Name]:
    """Returns the receipts that have no marked chunk."""
    # The marks first: each was made after its receipt had committed, so none can seem lost.
    finished = Chunk.objects.filter(step__run=run).exclude(finished_at=None)
    marks = finished.values_list("position", "round", "pk", "task").iterator()
    marked = {(position, round): (pk, task) for position, round, pk, task in marks}
    receipts = names(connection, run)
    if lost := [Chunk(pk=marked[name][0]) for name in marked.keys() - receipts]:
        kept: dict[int, Counter[str]] = defaultdict(Counter)
        found = connection.cursor().stream(f"SELECT position, round, result {OF_RUN}", [run.uuid])
        for position, round, stored in found:
            if mark := marked.get((position, round)):
                kept[mark[1]].update(_load(stored).all_counters)
        results.take_back(run, lost, kept)
    return receipts - marked.keys()


def _settle_given_up(connection: Connection, run: Run, chunk: Chunk) -> None:
    """Gives a receipt to a chunk that kept killing its process.

    It may have committed first, and a retry would then repeat it.
    """
    errors = dict(chunk.failures.values_list("key", "error"))
    result = Result(failed=errors)
    receipt = _read(connection, run, [(chunk.position, chunk.round)])
    for _, stored in _with_their_chunks(Chunk.objects.filter(pk=chunk.pk), receipt):
        untried = dict(list(errors.items())[chunk.size - stored.left :])
        result = replace(stored, failed=stored.failed | untried, left=0)
    # Also where nothing was done: a restored console must fail the same keys, and retry those.
    connection.execute(
        f"""INSERT INTO {RECEIPT} VALUES (%s, %s, %s, %s)
            ON CONFLICT (run, position, round) DO UPDATE SET result = excluded.result""",
        [run.uuid, chunk.position, chunk.round, _dump(result, chunk.size)],
    )
    if len(result.failed) < chunk.size:
        results.correct(chunk, result)


def _read(connection: Connection, run: Run, wanted: Collection[Name]) -> dict[Name, str]:
    found = connection.execute(
        f"SELECT position, round, result {OF_RUN} AND position = ANY(%s::bigint[])",
        [run.uuid, [position for position, _ in wanted]],
    )
    return {
        (position, round): each for position, round, each in found if (position, round) in wanted
    }


def _with_their_chunks(
    chunks: QuerySet[Chunk], receipts: dict[Name, str]
) -> Iterator[tuple[Chunk, Result]]:
    """Looks for each chunk only when it is asked for, as marking one may make the next."""
    for (position, round), stored in sorted(receipts.items()):
        chunk = chunks.filter(position=position, round=round).first()
        if chunk and _fits(stored, chunk.size):
            yield chunk, _load(stored)


def _dump(result: Result, size: int) -> str:
    failed = {str(key): error for key, error in result.failed.items()}
    return json.dumps({**vars(replace(result, failed=failed)), "size": size})


def _fits(stored: str, size: int) -> bool:
    """Says whether a receipt is for so many keys.

    A chunk that is done again after a failover may have fewer keys than a backup knows of.
    """
    return bool(json.loads(stored).get("size", size) == size)


def _load(stored: str) -> Result:
    fields = json.loads(stored)
    if fields.pop("size", None) is None:  # Written by version 0.1.0.
        errors = fields.get("failed", {}).items()
        fields["failed"] = {key: stored_errors.clean_failure(error) for key, error in errors}
    return Result(**fields)
