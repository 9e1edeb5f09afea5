"""A chunk's receipt commits with its work, and says what became of its keys."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from django.db.models import QuerySet

from splitter.engine import ledger
from splitter.engine.component import Result
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Failure, Run, Step
from splitter.statement import marker, session
from splitter.statement.marker import RECEIPT
from splitter.statement.sources import Connection

ONE = "(run, position, round) = (%s, %s, %s)"


def once(connection: Connection, step: Step, keys: Keys, work: Callable[[], Result]) -> Result:
    """Does the work, unless the source has a receipt for it."""
    name = [step.run.uuid, keys.position, keys.round]
    while True:
        with session.chunk_transaction(connection, step.run):
            if marker.enter(connection, step):
                # First, so that a second worker on this chunk waits here for the outcome.
                insert = f"INSERT INTO {RECEIPT} VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
                if not connection.execute(insert, name).rowcount:
                    ((stored,),) = connection.execute(
                        f"SELECT result FROM {RECEIPT} WHERE {ONE}", name
                    )
                    return _load(stored)
                result = work()
                connection.execute(
                    f"UPDATE {RECEIPT} SET result = %s WHERE {ONE}", [_dump(result), *name]
                )
                return result
        marker.reopen(connection, step.run)


def settle(connection: Connection, run: Run) -> list[tuple[Chunk, Result]]:
    """Closes the marker. Returns the chunks that have a receipt, but are not yet marked."""
    if not marker.close(connection, run):
        return []
    chunks = Chunk.objects.filter(step__run=run).defer("literal")
    given_up = Failure.objects.filter(run=run, kind=Failure.Kind.CHUNK).values("chunk")
    with session.bounded(connection, run):
        for chunk in chunks.filter(pk__in=given_up):
            _settle_given_up(connection, run, chunk)
        return list(_receipted(connection, run, chunks.pending()))


def _settle_given_up(connection: Connection, run: Run, chunk: Chunk) -> None:
    """A chunk that kept killing its process may have committed first. A retry would repeat it."""
    errors = dict(chunk.failures.values_list("key", "error"))
    result = Result(failed=errors)
    for _, stored in _receipted(connection, run, Chunk.objects.filter(pk=chunk.pk)):
        untried = dict(list(errors.items())[chunk.size - stored.left :])
        result = replace(stored, failed=stored.failed | untried, left=0)
    # Also where nothing was done: a restored console must fail the same keys, and retry those.
    connection.execute(
        f"""INSERT INTO {RECEIPT} VALUES (%s, %s, %s, %s)
            ON CONFLICT (run, position, round) DO UPDATE SET result = excluded.result""",
        [run.uuid, chunk.position, chunk.round, _dump(result)],
    )
    if len(result.failed) < chunk.size:
        ledger.correct(chunk, result)


def _receipted(
    connection: Connection, run: Run, chunks: QuerySet[Chunk]
) -> Iterator[tuple[Chunk, Result]]:
    named = {(chunk.position, chunk.round): chunk for chunk in chunks}
    found = connection.execute(
        f"""SELECT position, round, result FROM {RECEIPT}
            WHERE run = %s AND position = ANY(%s::bigint[])""",
        [run.uuid, [position for position, _ in named]],
    )
    for position, round, stored in found:
        if chunk := named.get((position, round)):
            yield chunk, _load(stored)


def _dump(result: Result) -> str:
    failed = {str(key): error for key, error in result.failed.items()}
    return json.dumps(vars(replace(result, failed=failed)))


def _load(stored: str) -> Result:
    return Result(**json.loads(stored))
