"""How far each month of an enterprise's orders has come."""

from collections import defaultdict
from dataclasses import dataclass, field

from django.conf import settings

from console.kit import sql
from console.kit.ui.status import Status
from splitter.history.models import SyncCriteria
from splitter.history.rules import months
from splitter.history.rules.scope import Scope

COUNTS = ["orders", "drafts", "staged", "archived", "failed", "waived"]
# Counts an enterprise's orders by month and colony, in the order of COUNTS.
TALLY = """
    SELECT date_trunc('month', period AT TIME ZONE %(zone)s), colony, sum(orders)::bigint,
           sum(drafts)::bigint, sum(staged)::bigint, sum(archived)::bigint, 0, 0
    FROM history_ordercount WHERE enterprise = %(enterprise)s GROUP BY 1, 2 HAVING sum(orders) > 0
    UNION ALL
    SELECT date_trunc('month', order_date AT TIME ZONE %(zone)s), colony, 0, 0, 0, 0,
           count(*) FILTER (WHERE NOT waived), count(*) FILTER (WHERE waived)
    FROM history_indexexception JOIN history_liveorder live ON live.id = order_id
    WHERE enterprise = %(enterprise)s GROUP BY 1, 2
"""


class State(Status):
    LOST = "lost", "bad", "Missing from the index"
    GAP = "gap", "warn", "Gap: no criteria"
    FAILED = "failed", "bad", "Has exceptions"
    PENDING = "pending", "idle", "Pending"
    COMPLETE = "complete", "good", "Complete"
    EMPTY = "empty", "off", "No orders"


@dataclass
class Month:
    number: int
    orders: int = 0
    drafts: int = 0
    indexed: int | None = None
    """None when the index could not be asked."""
    staged: int = 0
    archived: int = 0
    failed: int = 0
    waived: int = 0
    uncovered: int = 0
    """Pending orders that no criteria take."""
    criteria: list[str] = field(default_factory=list)

    @property
    def month(self) -> str:
        return months.label(self.number)

    @property
    def pending(self) -> int:
        """Failed orders are among them, since the next trigger tries them."""
        return self.orders - self.drafts - self.staged - self.archived - self.waived

    @property
    def lost(self) -> int:
        return 0 if self.indexed is None else max(self.staged + self.archived - self.indexed, 0)

    @property
    def state(self) -> State:
        signs = {
            State.LOST: self.lost,
            State.GAP: self.uncovered or not (self.orders or self.criteria),
            State.FAILED: self.failed,
            State.PENDING: self.pending,
            State.COMPLETE: self.orders,
        }
        return next((state for state, sign in signs.items() if sign), State.EMPTY)


def tally(enterprise: str) -> dict[int, dict[str, Month]]:
    """Counts orders by month and colony.

    Taken before the index is asked, it is never ahead of the index.
    """
    found: dict[int, dict[str, Month]] = defaultdict(dict)
    rows = sql.fetch(TALLY, {"zone": settings.TIME_ZONE, "enterprise": enterprise})
    for day, colony, *counts in rows:
        number = months.of(day)
        _add(found[number].setdefault(colony, Month(number)), counts)
    return found


def count_pending(scope: Scope) -> int:
    return sum(
        part.pending
        for number, colonies in tally(scope.enterprise).items()
        for colony, part in colonies.items()
        if scope.covers(colony, number)
    )


def grid(enterprise: str) -> list[Month]:
    """Lists every month from the first order to the last."""
    found = tally(enterprise)
    criteria = SyncCriteria.objects.filter(enterprise_code=enterprise)
    scopes = {each.name: each.scope for each in criteria}
    rows = []
    for number in months.between(min(found, default=1), max(found, default=0)):
        names = [name for name, scope in scopes.items() if scope.first <= number <= scope.last]
        rows.append(row := Month(number, criteria=names))
        for colony, part in found[number].items():
            _add(row, [getattr(part, name) for name in COUNTS])
            if not any(scopes[name].covers(colony, number) for name in names):
                row.uncovered += part.pending
    return rows


def add_indexed(rows: list[Month], counts: dict[int, int]) -> None:
    for row in rows:
        row.indexed = counts.get(row.number, 0)


def _add(month: Month, counts: list[int]) -> None:
    for name, count in zip(COUNTS, counts, strict=True):
        setattr(month, name, getattr(month, name) + count)


FIELDS = [
    *("month", "state", "criteria", "orders", "drafts", "indexed", "staged", "archived"),
    *("failed", "waived", "pending", "uncovered"),
]


def as_dict(row: Month) -> dict[str, object]:
    return {name: getattr(row, name) for name in FIELDS}
