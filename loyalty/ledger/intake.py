"""Checks and stores new transactions. A file, the form and the API all pass through here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.conf import settings
from django.db import IntegrityError, transaction

from console.kit import sql
from console.kit.refusal import quote
from loyalty.models.ledger import MOST_POINTS

COLUMNS = {
    **dict.fromkeys(["id", "member", "type", "partner", "reverses", "program"], "text"),
    **dict.fromkeys(["points", "amount"], "numeric"),
    **dict.fromkeys(["date", "expires"], "text"),
}
FILE = "import_rows"
SINGLE = "(SELECT 1 AS line, {})".format(
    ", ".join(f"%({name})s::{kind} AS {name}" for name, kind in COLUMNS.items())
)

# The program of a row `r` whose member `m` may be new: the named one, theirs, or the only one.
PROGRAM = """
    LEFT JOIN loyalty_program named ON named.name = r.program
    LEFT JOIN loyalty_program program ON program.id = coalesce(
        named.id, m.program_id, (SELECT min(id) FROM loyalty_program HAVING count(*) = 1))
"""
# Until then, `m` is an id that only redemptions and refunds have named, and bound to no program.
IS_ENROLLED = """(m.registered OR m.balance > 0 OR EXISTS (
    SELECT FROM loyalty_transaction WHERE member_id = m.id AND type = 'accrual'))"""
# Each row with what it refers to. OFFSET makes PostgreSQL work each new value out once, and not
# wherever it is used.
RESOLVED = f"""
    {{source}} r
    LEFT JOIN loyalty_partner partner ON partner.name = r.partner
    LEFT JOIN loyalty_member m ON m.key = r.member {PROGRAM}
    CROSS JOIN LATERAL (SELECT CASE
        WHEN r.type IS NOT NULL THEN lower(r.type)
        WHEN least(r.points, r.amount, 0) = 0 THEN 'accrual'
        WHEN r.reverses IS NULL THEN 'return' ELSE 'reversal' END) AS meant (type)
    CROSS JOIN LATERAL (SELECT
        meant.type,
        abs(r.points) AS points,
        round(abs(r.amount), 6) AS amount,
        floor(round(abs(r.amount), 6) * program.points_per_unit) AS earned,
        {sql.moment("r.date", "%(zone)s")} AS date,
        CASE WHEN meant.type = 'return' THEN NULL
             WHEN length(r.expires) = 10 THEN r.expires::date
             ELSE (r.expires::timestamptz AT TIME ZONE %(zone)s)::date END AS expires
        OFFSET 0) AS new
"""
# `old` is the stored transaction that has the row's id.
SAME_ID = "old.key = r.id AND coalesce(old.partner_id, 0) = coalesce(partner.id, 0)"
COMPARED = f"{RESOLVED} LEFT JOIN loyalty_transaction old ON {SAME_ID}"


class Rule(NamedTuple):
    broken_if: str
    field: str
    problem: str


# A date, an expiry or points that were left out were filled in, and so cannot differ. Nor can
# the points of a refund that its amount has settled.
OTHER_CONTENT = Rule(
    """old.id IS NOT NULL AND
       (old.member_id, old.type, old.amount, old.reverses, old.points, old.date, old.expires)
       IS DISTINCT FROM
       (m.id, new.type, new.amount, coalesce(r.reverses, ''),
        CASE WHEN old.type IN ('reversal', 'return') AND old.amount > 0 AND old.status = 'processed'
             THEN old.points ELSE coalesce(new.points, old.points) END,
        coalesce(new.date, old.date), coalesce(new.expires, old.expires))""",
    "id",
    "was received before, with other content",
)
OTHER_PROGRAM = Rule(
    f"named.id <> m.program_id AND {IS_ENROLLED}", "program", "is not the program of this member"
)
PROGRAM_RULES = [
    Rule("r.program IS NOT NULL AND named.id IS NULL", "program", "is not a known program"),
    OTHER_PROGRAM,
    Rule("program.id IS NULL", "program", "there are several, so name the new member's program"),
]
RULES = [
    Rule(
        "new.type NOT IN ('accrual', 'redemption', 'reversal', 'return')",
        "type",
        "is not accrual, redemption, reversal or return",
    ),
    Rule("r.partner <> '' AND partner.id IS NULL", "partner", "is not a known partner"),
    *PROGRAM_RULES,
    *(
        Rule(
            f"new.type IN ('accrual', 'redemption') AND r.{name} < 0",
            name,
            "is negative: for a return, leave the type empty",
        )
        for name in ("points", "amount")
    ),
    Rule("sign(r.points) * sign(r.amount) < 0", "points", "has another sign than the amount"),
    Rule("r.points <> trunc(r.points)", "points", "is not a whole number"),
    Rule(f"new.points > {MOST_POINTS}", "points", f"is more than {MOST_POINTS:,}"),
    Rule(f"greatest(new.amount, new.earned) > {MOST_POINTS}", "amount", "is too large"),
    Rule(
        "new.type = 'accrual' AND r.points IS NULL AND r.amount IS NULL",
        "points",
        "an accrual needs points or an amount",
    ),
    Rule(
        "new.type = 'return' AND r.points IS NULL AND r.amount IS NULL",
        "points",
        "a return needs points or an amount",
    ),
    Rule("new.type = 'redemption' AND r.points IS NULL", "points", "a redemption needs points"),
    Rule(
        "new.type = 'reversal' AND r.reverses IS NULL",
        "reverses",
        "a reversal needs the id of the transaction that it reverses",
    ),
    Rule("new.type <> 'reversal' AND r.reverses IS NOT NULL", "reverses", "is only for a reversal"),
    Rule("new.type <> 'accrual' AND new.expires IS NOT NULL", "expires", "is only for an accrual"),
    Rule("new.date NOT BETWEEN '1900-01-01' AND '3000-01-01'", "date", "is not from 1900 to 2999"),
    Rule(
        "new.expires < (coalesce(new.date, old.date, now()) AT TIME ZONE %(zone)s)::date",
        "expires",
        "is before the transaction's date",
    ),
    OTHER_CONTENT,
    Rule(
        "old.id IS NULL AND new.type = 'accrual' AND r.points <> new.earned",
        "points",
        "is not what the amount earns: give points or an amount",
    ),
]

# In one order, so that two senders of the same new members cannot deadlock.
ENROL = f"""
    INSERT INTO loyalty_member (key, program_id)
    SELECT DISTINCT ON (r.member) r.member, program.id
    FROM (SELECT member, program, min(line) AS line FROM {{source}} r GROUP BY 1, 2) r
    LEFT JOIN loyalty_member m ON m.key = r.member {PROGRAM}
    WHERE m.id IS NULL ORDER BY r.member, r.line
"""
MOVE = f"""
    WITH moving AS MATERIALIZED (
        SELECT m.id, named.id AS program_id
        FROM (SELECT DISTINCT {{member}} AS member, program FROM {{source}} r) r
        JOIN loyalty_program named ON named.name = r.program
        JOIN loyalty_member m ON m.key = r.member
        WHERE CASE WHEN named.id <> m.program_id THEN NOT {IS_ENROLLED} END
        ORDER BY m.id FOR NO KEY UPDATE OF m)
    UPDATE loyalty_member m SET program_id = moving.program_id FROM moving WHERE m.id = moving.id
"""
DATED = "coalesce(new.date, date_trunc('second', statement_timestamp()))"
# By line, because ids settle the order of a member's transactions with the same date. The points
# of a refund by amount are known only once it is applied.
STORE = f"""
    INSERT INTO loyalty_transaction
        (key, partner_id, member_id, type, points, amount, rate, date, expires, reverses)
    SELECT r.id, partner.id, m.id, new.type,
           coalesce(new.points, CASE WHEN new.type = 'accrual' THEN new.earned END),
           new.amount, program.points_per_unit, {DATED},
           CASE WHEN new.type = 'accrual' THEN coalesce(new.expires, (
               ({DATED} AT TIME ZONE %(zone)s) + program.expiry_months * interval '1 month')::date)
           END,
           coalesce(r.reverses, '')
    FROM {RESOLVED}
    WHERE NOT EXISTS (SELECT FROM loyalty_transaction old WHERE {SAME_ID}) ORDER BY r.line
"""


class Problem(NamedTuple):
    line: int
    field: str
    message: str


def lock_for_file() -> None:
    sql.lock("loyalty import")


def lock_for_one() -> None:
    sql.lock("loyalty senders", shared=True)


def lock_out_senders() -> None:
    """Keeps any transaction from being stored for a member who is about to be deleted.

    It waits for an import first, so that real-time work does not queue behind that. Triggers
    take the same two locks before a program or a partner is deleted.
    """
    lock_for_file()
    sql.lock("loyalty senders")


def problems(
    source: str, values: Mapping[str, Any], rules: list[Rule] = RULES, rows: str = COMPARED
) -> list[Problem]:
    """Finds the first rule that each row breaks."""
    first = " ".join(f"WHEN {rule.broken_if} THEN {n}" for n, rule in enumerate(rules))
    value = " ".join(f"WHEN {n} THEN r.{rule.field}::text" for n, rule in enumerate(rules))
    statement = f"""SELECT r.line, broken, CASE broken {value} END
                    FROM {rows}, LATERAL (SELECT CASE {first} END) AS checked (broken)
                    WHERE broken IS NOT NULL"""
    return [
        Problem(
            line, rules[n].field, f"{quote(cell)} {rules[n].problem}" if cell else rules[n].problem
        )
        for line, n, cell in sql.fetch(statement.format(source=source), _zoned(values))
    ]


def enrol(source: str, values: Mapping[str, Any]) -> int:
    return insert_new(ENROL.format(source=source), values)


def move(source: str, values: Mapping[str, Any], member: str = "member") -> int:
    """Gives those who are not yet enrolled the program that their row names."""
    return sql.execute(MOVE.format(source=source, member=member), values)


def store(source: str, values: Mapping[str, Any]) -> int:
    """Returns how many were new."""
    return insert_new(STORE.format(source=source), _zoned(values))


def insert_new(statement: str, values: Mapping[str, Any]) -> int:
    """Inserts rows that were missing a moment ago, but for those that another sender has added.

    That is rare, and looking out for it doubles a row's cost, so the first try does not.
    """
    try:
        with transaction.atomic():
            return sql.execute(statement, values)
    except IntegrityError:
        return sql.execute(f"{statement} ON CONFLICT DO NOTHING", values)


def _zoned(values: Mapping[str, Any]) -> dict[str, Any]:
    return {**values, "zone": settings.TIME_ZONE}
