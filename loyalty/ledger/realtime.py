"""Transactions that are applied while their sender waits. They never batch."""

from collections.abc import Mapping
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from console.kit.audit import log_action
from console.kit.files.text import tidy
from console.kit.refusal import Refusal
from loyalty.ledger import intake, rejections
from loyalty.ledger.posting import Poster
from loyalty.models import Program, Transaction


def require_program() -> None:
    if not Program.objects.exists():
        raise Refusal("There is no loyalty program yet. Add one, with a point block.")


@transaction.atomic
def submit(given: Mapping[str, Any]) -> tuple[Transaction, bool]:
    """Returns the transaction as it then is, and whether it was new."""
    require_program()
    intake.lock_for_one()
    values = {name: _cell(given.get(name)) for name in intake.COLUMNS}
    # As a file's are, or one id could be spelt in two ways that look alike, and pay twice.
    values |= {name: values[name] and tidy(values[name]) for name in ("id", "member", "reverses")}
    _refuse(intake.problems(intake.SINGLE, values))
    if values["program"]:
        intake.move(intake.SINGLE, values)
    intake.enrol(intake.SINGLE, values)
    if not (created := intake.store(intake.SINGLE, values)):
        # Another sender may have stored this id since the check.
        _refuse(intake.problems(intake.SINGLE, values, [intake.OTHER_CONTENT]))
    stored = Transaction.objects.get(key=values["id"], partner__name=values["partner"])
    return _apply(stored), bool(created)


@transaction.atomic
def retry(rejected: Transaction) -> Transaction:
    if rejections.reopen(Transaction.objects.filter(pk=rejected.pk)):
        log_action(rejected, "Retry", reason=(rejected.reason, None))
    return _apply(rejected)


def _apply(stored: Transaction) -> Transaction:
    """Applies a transaction.

    The member's earlier pending transactions go first, whichever way they came.
    """
    stored.refresh_from_db()
    if stored.status == Transaction.State.PENDING:
        Poster().post([stored.member_id], until=(stored.date, stored.pk))
        stored.refresh_from_db()
    return stored


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        # PostgreSQL refuses some offsets. The first and last year are refused later, by a rule.
        aware = value if value.tzinfo else timezone.make_aware(value)
        value = aware.astimezone(UTC) if MINYEAR < value.year < MAXYEAR else value.date()
    if isinstance(value, date):
        return value.isoformat()
    return None if value == "" else value


def _refuse(problems: list[intake.Problem]) -> None:
    if problems:
        _, field, message = problems[0]
        raise Refusal(f"{message[0].upper()}{message[1:]}.", field)
