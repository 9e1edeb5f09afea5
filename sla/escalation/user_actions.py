"""Fires events that call a user's action, each in a transaction of its own.

They run in a second thread, so that one that hangs can be left behind: ending that thread's
connection frees the assignment, and makes sure that the event can no longer commit there.
"""

import logging
import threading
import time
from copy import copy
from uuid import uuid4

from django.db import connection, transaction
from django.urls import reverse

from console.kit import outbox, sql
from console.kit.models import Notification
from console.kit.refusal import quote, unknown
from console.kit.sql import storable
from sla import actions, store
from sla.escalation import firing
from sla.escalation.gate import Gate
from sla.rules.case import ATTEMPTS, Case, Rule
from splitter.engine.db.errors import explain
from splitter.engine.db.sessions import brief_transaction, end_connections, tagged
from splitter.engine.timing import DEAD_AFTER

logger = logging.getLogger(__name__)


class ActionBatch:
    """Fires up to `count` events, among the assignments that meet the condition `due`."""

    def __init__(self, due: str, gate: Gate, count: int, timeout: int) -> None:
        self.due, self.gate, self.count, self.timeout = due, gate, count, timeout
        self.fired = self.failed = 0
        self.hung_level: int | None = None
        self._tag = f"loadsplitter sla action {uuid4().hex}"
        self._since = time.monotonic()
        self._in_hand: Case | None = None
        self._given_up = False
        self._error: BaseException | None = None

    def run(self) -> None:
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        while thread.is_alive() and (left := self._since + self.timeout - time.monotonic()) > 0:
            thread.join(left)
        if thread.is_alive():
            self._given_up, case = True, self._in_hand
            end_connections([self._tag])
            if case:
                self.hung_level = case.service_level_id
                self._fail_afresh(case, f"It did not end within {self.timeout} s.")
        elif self._error and self._in_hand:
            # The transaction itself was lost, or was refused at its commit.
            self._fail_afresh(self._in_hand, explain(self._error))
        elif self._error:
            raise self._error

    def _work(self) -> None:
        try:
            with tagged(self._tag):
                while self.fired + self.failed < self.count and not self._given_up:
                    self._since, self._in_hand = time.monotonic(), None
                    if not self._perform_one():
                        break
        except Exception as error:
            self._error = error
        finally:
            connection.close()

    def _perform_one(self) -> bool:
        """Fires one event.

        The try is counted in a commit of its own, which this process's death cannot undo.
        """
        due = self.gate.narrow(self.due, 1)  # For each, since the action before may have been slow.
        self._since = time.monotonic()
        with brief_transaction():
            if not (cases := firing.claim(due, 1)):
                return False
            (case,) = cases
            if dying := case.keeps_dying:
                _fail(case, "The process ended while the action ran.")
            else:
                case.begin_try(store.now())
                store.update(cases, store.CHANGED_BY_EVENTS)
        if dying:
            self.failed += 1
        else:
            self._try(case)
        return True

    def _try(self, reserved: Case) -> None:
        with transaction.atomic():
            # For a server that freezes whole, with nobody there to end this connection.
            patience = f"{self.timeout + DEAD_AFTER.total_seconds():.0f}s"
            sql.execute(
                "SELECT set_config('idle_in_transaction_session_timeout', %s, true)", [patience]
            )
            if not (case := _lock_unchanged(reserved)):
                return
            self._in_hand = case
            error = _attempt(copy(case), store.rules([case.service_level_id]))
            if error:
                _fail(copy(case), error)
        if error:
            self.failed += 1
        else:
            self.fired += 1

    def _fail_afresh(self, seen: Case, error: str) -> None:
        with brief_transaction():
            if case := _lock_unchanged(seen):
                _fail(case, error)
        self.failed += 1


def _lock_unchanged(seen: Case) -> Case | None:
    """Locks an assignment, or returns None if it has since been paused, resolved, given other times
    or taken up elsewhere.
    """
    return next((case for case in store.lock([seen.id]) if case.call == seen.call), None)


def _attempt(case: Case, rules: dict[int, Rule]) -> str:
    """Returns what went wrong. The action comes last, so it sees the event and may add to it."""
    rule = rules[case.service_level_id]
    try:
        with transaction.atomic():
            (event,) = firing.fire([case], rules)
            if name := rule.steps[event.type].action:
                if name not in actions.registry:
                    raise unknown("action", name, actions.registry)
                facts = (event.type, event.number, event.due, event.urgency, case.assignee)
                actions.registry[name](actions.Escalation(case.key, rule.name, *facts))
                sql.execute("SELECT")  # Fails if the action swallowed an error of the database's.
    except (Exception, SystemExit) as error:
        logger.warning("The action for %s failed.", quote(case.key), exc_info=True)
        return explain(error) or type(error).__name__
    return ""


def _fail(case: Case, error: str) -> None:
    error = storable(error, 1000)
    case.fail(error, store.now())
    store.update([case], store.CHANGED_BY_EVENTS)
    if case.failures == ATTEMPTS:
        outbox.notify(
            Notification(
                level=Notification.Level.FAILURE,
                subject=f"{case.key} is parked: its action has failed {ATTEMPTS} times",
                body=error,
                path=reverse("sla_assignment", args=[case.id]),
            )
        )
