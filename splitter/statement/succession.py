"""What an SQL job that takes over must have in common with the runs before it."""

from console.kit.refusal import some
from splitter.engine.chunks import takeover
from splitter.engine.models import Run
from splitter.sources.sql import outline, text
from splitter.sources.sql.changes import changes_of
from splitter.sources.sql.text import Sql
from splitter.statement.frozen import StatementSettings


def require_same_rows(run: Run) -> None:
    """Refuses a take-over that would leave out keys that were done by other work."""
    for earlier in run.lineage()[1:]:
        if not takeover.count_done([earlier]):
            continue
        aspects = [_tables, _key_columns]
        # Whoever names the run to take over vouches for it. A chain's new job may be anything.
        if run.job_id and run.job_id != earlier.job_id:
            aspects.append(_work)
        statements = _statement_of(earlier), _statement_of(run)
        for aspect in aspects:
            before, now = map(aspect, statements)
            if before and now and before.isdisjoint(now):
                raise takeover.Impossible(
                    f"{earlier} was about {some(sorted(before))}, and this request is about "
                    f"{some(sorted(now))}, so their keys do not mean the same rows."
                )


def _statement_of(run: Run) -> Sql:
    return text.statement(StatementSettings.of(run).statement)


def _tables(statement: Sql) -> set[str]:
    return {change.table.name for change in changes_of(statement)}


def _key_columns(statement: Sql) -> set[str]:
    changes = changes_of(statement)
    return {f"{change.table.name}.{name}" for change in changes for name in change.key_columns}


def _work(statement: Sql) -> set[str]:
    """Says what a statement does to which table and column or, where it does not say, which
    routines it calls.
    """
    found = set()
    for change in changes_of(statement):
        schema = "" if change.table.schema in ("", "public") else f"{change.table.schema}."
        for column in change.set_columns or {""}:
            found.add(f"{change.verb} {schema}{change.table.name} {column}".strip())
    return found or set(outline.calls(outline.outline(statement)))
