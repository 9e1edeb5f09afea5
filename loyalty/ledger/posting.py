"""Applies a group of pending transactions, for the engine and in real time alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from django.db import transaction

from loyalty.ledger import blocks, store
from loyalty.rules.batching import Batching
from loyalty.rules.books import Books
from splitter.engine.component import Context


class Outdated(Exception):
    """Another process has changed the blocks so that an award would now come out otherwise."""


@dataclass(frozen=True)
class Poster:
    """Without the context of a run it works in real time."""

    context: Context[Any] | None = None
    batching: Batching = field(default_factory=Batching)

    def post(self, members: Sequence[int], until: tuple[datetime, int] | None = None) -> None:
        """Applies all that they have pending or, given a date and an id, all up to there."""
        more = True
        while more:
            try:
                more = self._post_group(members, until, lock_first=False)
            except Outdated:
                more = self._post_group(members, until, lock_first=True)

    @transaction.atomic
    def _post_group(
        self, members: Sequence[int], until: tuple[datetime, int] | None, lock_first: bool
    ) -> bool:
        """Writes first, and locks the blocks only to confirm, so that processes seldom wait.

        No points are ever set aside: under the lock, all that is not awarded is available.
        """
        task = self.context.prove() if self.context else None
        attempt = self.context.attempt.pk if self.context else None
        programs = store.lock_members(members)
        found = store.pending(members, self.batching.group + 1, until)
        if not (postings := found[: self.batching.group]):
            return False
        debits = [each for each in postings if each.type != "accrual"]
        first_day = min((each.day for each in debits), default=date.max)
        wallets = store.wallets({each.member for each in debits}, first_day)
        originals = store.originals(postings)

        view = blocks.View(set(programs.values()), attempt, locked=lock_first)
        books = Books(view.pool, programs, wallets, originals)
        books.post(postings)
        store.save(books, task.step_id if task else None)

        if books.pool.was_consulted and not lock_first:
            view = blocks.View(set(programs.values()), attempt, locked=True)
            if not view.pool.follows(books.pool):
                raise Outdated
        updates = view.save(self.batching)
        if task:
            outcomes = {"processed": len(books.processed), "rejected": len(books.rejected)}
            blocks.count(task, block_updates=updates, **outcomes)
        return len(found) > len(postings)
