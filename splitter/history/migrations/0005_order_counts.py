from collections.abc import Iterator

from django.db import migrations, models

# Near the turn of a month, the time zone decides the month, so periods are quarters of an hour
# there. Before 1980 some zones were off by odd minutes. The rest of a month is one period.
PERIOD = """
CREATE OR REPLACE FUNCTION history_period(moment timestamptz) RETURNS timestamptz AS $$
    SELECT CASE
        WHEN date_trunc('month', moment AT TIME ZONE 'UTC' - interval '16 hours')
           = date_trunc('month', moment AT TIME ZONE 'UTC' + interval '16 hours')
        THEN (date_trunc('month', moment AT TIME ZONE 'UTC') + '14 days') AT TIME ZONE 'UTC'
        WHEN moment < '1980-01-01Z' THEN moment
        ELSE date_bin('15 minutes', moment, '1980-01-01Z') END
$$ LANGUAGE sql IMMUTABLE PARALLEL SAFE
"""
COLUMNS = "enterprise, colony, period, orders, drafts, staged, archived, indexed"
# What each row of a table counts for, in the order of COLUMNS.
LIVE = "SELECT enterprise, colony, order_date, 1, draft::int, 0, 0, 0 FROM {rows}"
ARCHIVED = "SELECT enterprise, colony, order_date, 1, 0, 0, 1, 0 FROM {rows}"
INDEXED = "SELECT enterprise, '', order_date, 0, 0, 0, 0, 1 FROM {rows}"
STAGED = """
    SELECT enterprise, colony, order_date, 0, 0, 1, 0, 0 FROM {orders} AS found
    JOIN {staged} AS staged ON (staged.order_id, staged.version) = (found.id, found.version)
"""
ORDERS_OF_ROWS = """(
    SELECT id, version, enterprise, colony, order_date FROM history_liveorder
    WHERE id = ANY(ARRAY(SELECT order_id FROM {rows})))"""
# Archiving removes an order's staging in the statement that moves the order.
ARCHIVED_OF_ROWS = ORDERS_OF_ROWS.replace("history_liveorder", "history_archivedorder")
NEWLY_STAGED = STAGED.format(orders=ORDERS_OF_ROWS, staged="{rows}")
JUST_ARCHIVED = STAGED.format(orders=ARCHIVED_OF_ROWS, staged="{rows}")
# A new version stops an order from being staged, though its staging stays.
STILL_STAGED = STAGED.format(orders="{rows}", staged="history_staged")
COUNTED = {
    "history_liveorder": {"INSERT": [LIVE], "UPDATE": [LIVE, STILL_STAGED], "DELETE": [LIVE]},
    "history_archivedorder": {"INSERT": [ARCHIVED], "UPDATE": [ARCHIVED], "DELETE": [ARCHIVED]},
    "history_entry": {"INSERT": [INDEXED], "UPDATE": [INDEXED], "DELETE": [INDEXED]},
    "history_staged": {
        "INSERT": [NEWLY_STAGED],
        "UPDATE": [NEWLY_STAGED],
        "DELETE": [NEWLY_STAGED, JUST_ARCHIVED],
    },
}
TRANSITIONS = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}
SIGNS = {"OLD": "-", "NEW": "+"}


def sums(parts: list[str], sign: str = "+") -> str:
    return f"""
        SELECT enterprise, colony, history_period(period), {sign}sum(orders), {sign}sum(drafts),
               {sign}sum(staged), {sign}sum(archived), {sign}sum(indexed)
        FROM ({" UNION ALL ".join(parts)}) AS parts ({COLUMNS}) GROUP BY 1, 2, 3"""


EVERYTHING = [
    LIVE.format(rows="history_liveorder"),
    STILL_STAGED.format(rows="history_liveorder"),
    ARCHIVED.format(rows="history_archivedorder"),
    INDEXED.format(rows="history_entry"),
]
COUNT_ALL = f"""
CREATE OR REPLACE FUNCTION history_count_all() RETURNS TABLE (
    enterprise text, colony text, period timestamptz,
    orders bigint, drafts bigint, staged bigint, archived bigint, indexed bigint
) AS $$ {sums(EVERYTHING)} $$ LANGUAGE sql STABLE
"""
RECOUNT = f"""
    DELETE FROM history_ordercount;
    INSERT INTO history_ordercount ({COLUMNS}) SELECT * FROM history_count_all()
"""
# Each statement is planned afresh, because a batch and an import differ so much in size.
KEEP_COUNTS = """
CREATE OR REPLACE FUNCTION history_keep_counts() RETURNS trigger AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        PERFORM FROM new_rows LIMIT 1;
    ELSIF TG_OP <> 'TRUNCATE' THEN
        PERFORM FROM old_rows LIMIT 1;
    END IF;
    IF FOUND OR TG_OP = 'TRUNCATE' THEN
        EXECUTE TG_ARGV[0];
    END IF;
    RETURN NULL;
END
$$ LANGUAGE plpgsql
"""
UNDO = "DROP FUNCTION history_keep_counts, history_count_all, history_period CASCADE"


def triggers() -> Iterator[str]:
    for table, events in COUNTED.items():
        for event, parts in events.items():
            ages = TRANSITIONS[event]
            changes = " UNION ALL ".join(
                sums([each.format(rows=f"{age}_rows") for each in parts], SIGNS[age])
                for age in ages
            )
            yield f"""
                CREATE TRIGGER count_{event} AFTER {event} ON {table}
                REFERENCING {" ".join(f"{age} TABLE AS {age}_rows" for age in ages)}
                EXECUTE FUNCTION history_keep_counts(
                    $$ INSERT INTO history_ordercount ({COLUMNS}) {changes} $$)"""
        yield f"""CREATE TRIGGER count_truncate AFTER TRUNCATE ON {table}
                  EXECUTE FUNCTION history_keep_counts($$ {RECOUNT} $$)"""


class Migration(migrations.Migration):
    dependencies = [
        ("history", "0004_tell_links"),
    ]

    operations = [
        migrations.CreateModel(
            name="OrderCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("enterprise", models.TextField()),
                ("colony", models.TextField()),
                (
                    "period",
                    models.DateTimeField(
                        help_text="A moment that is in the same month as the orders, in every time zone."
                    ),
                ),
                ("orders", models.BigIntegerField()),
                ("drafts", models.BigIntegerField()),
                ("staged", models.BigIntegerField()),
                ("archived", models.BigIntegerField()),
                (
                    "indexed",
                    models.BigIntegerField(
                        help_text="In the built-in index, which knows no colonies."
                    ),
                ),
                (
                    "is_sum",
                    models.BooleanField(
                        db_default=False, help_text="Whether it replaces earlier rows."
                    ),
                ),
            ],
            options={
                "default_permissions": [],
                "indexes": [
                    models.Index(
                        condition=models.Q(("is_sum", False)), fields=["is_sum"], name="new_count"
                    )
                ],
            },
        ),
        migrations.RunSQL([PERIOD, COUNT_ALL, KEEP_COUNTS, *triggers(), RECOUNT], UNDO),
    ]
