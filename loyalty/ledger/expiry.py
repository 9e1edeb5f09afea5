"""The job that takes away points whose last day has passed."""

from datetime import date
from typing import Any

from django import forms
from django.conf import settings
from django.utils import timezone

from console.kit import sql
from console.kit.refusal import Refusal
from loyalty.ledger import store
from loyalty.models import Member
from loyalty.models.program import EXPIRY
from loyalty.rules.values import Line
from splitter.engine.component import (
    Component,
    Context,
    Group,
    HarmlessSettings,
    Result,
    Selection,
    cleaned,
)
from splitter.engine.keys import Keys
from splitter.engine.models import Step
from splitter.engine.request import Request

FIRST_PENDING = """
    SELECT member_id, (min(date) AT TIME ZONE %s)::date FROM loyalty_transaction
    WHERE status = 'pending' AND member_id = ANY(%s::bigint[]) GROUP BY 1
"""
SET_NEXT = """
    UPDATE loyalty_member m SET next_expiry = given.day
    FROM unnest(%s::bigint[], %s::date[]) AS given (id, day) WHERE m.id = given.id
"""


class ExpiryParameters(forms.Form):
    as_of = forms.DateField(
        required=False, help_text="Points whose last day is before this day expire. Default: today."
    )


class ExpirySettings(HarmlessSettings):
    as_of: date


class Expiry(Component[ExpirySettings]):
    name = EXPIRY
    label = "Loyalty expiry"
    group = Group.AREAS
    summary = "Take away the points whose last day has passed."
    form = ExpiryParameters
    settings_type = ExpirySettings
    unit = "members"

    def freeze(self, request: Request) -> ExpirySettings:
        today = timezone.localdate()
        as_of = cleaned(self.form, request.parameters)["as_of"] or today
        if as_of > today:
            raise Refusal("as_of is in the future, and expiry cannot be undone.", "as_of")
        return ExpirySettings(as_of=as_of)

    def next_step(self, context: Context[ExpirySettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        due = Member.objects.filter(next_expiry__lt=context.settings.as_of)
        return Selection("Members with points to expire", due.values("pk"))

    def process(self, context: Context[ExpirySettings], keys: Keys) -> Result:
        as_of = context.settings.as_of
        members = store.lock_members(keys)
        first_pending = dict(sql.fetch(FIRST_PENDING, [settings.TIME_ZONE, keys.literal]))
        lines, following, waiting = [], {}, 0
        for member, wallet in store.wallets(members).items():
            # A pending transaction may yet spend the points that were valid on its date.
            before = min(as_of, first_pending.get(member, as_of))
            lots = sorted((day, points) for day, points in wallet.held.items() if day and points)
            lines += [
                Line(member, None, "expiry", -points, None, day, day)
                for day, points in lots
                if day < before
            ]
            following[member] = next((day for day, _ in lots if day >= before), None)
            if (following[member] or as_of) < as_of:
                waiting += 1
        store.append(lines)
        sql.execute(SET_NEXT, [list(following), list(following.values())])
        expired = -sum(line.points for line in lines)
        return Result({"points_expired": expired, "members_with_earlier_work_pending": waiting})

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return member_ids(keys)


def member_ids(keys: list[int]) -> dict[int, str]:
    return dict(Member.objects.filter(pk__in=keys).values_list("pk", "key"))
