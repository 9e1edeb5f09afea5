import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.kit import sql
from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.assignment.models import Load, Person
from splitter.engine.runs import control
from splitter.links.models import Link, Row
from splitter.links.sync.mirror import Mirror
from splitter.links.tables.keys import keys_of
from splitter.records.models import Attribute, Record
from tests.splitter.links.support import (
    ACCOUNT_LINK,
    accounts,
    assign,
    bad_rows,
    link,
    look,
    our_owners,
    owners,
    refusal,
    start,
    sync,
)
from tests.support.work import (
    SHARED,
    add_server,
    chunk_by_chunk,
    configure,
    exported,
    load,
    needs_shared,
    work,
)


def names():
    return dict(Record.objects.values_list("key", "name"))


def test_it_takes_the_named_columns_and_then_only_what_changes(shop):
    accounts(shop, 30)
    configure(a=2, b=1), add_server("a"), add_server("b")
    run = work(start())
    assert run.counters() == {
        "conflicts": 0,
        "created": 30,
        "removed": 0,
        "updated": 0,
        "written_back": 0,
    }
    assert {task.server for task in run.tasks.exclude(step=None)} == {"a", "b"}
    assert min(exported("records"), key=lambda each: each["id"]) == {
        "object_type": "Account",
        "id": "1",
        "name": "Account 1",
        "locked": False,
        "country": "FR",
        "revenue": "10.50",
        "owner": None,
    }
    versions = (
        "SELECT key, xmin::text FROM records_record UNION SELECT key, xmin::text FROM links_row"
    )
    before = set(sql.fetch(versions))
    shop.sql("UPDATE account SET secret = 'other'")
    assert sync() == {}
    shop.sql(
        """UPDATE account SET name = 'New' WHERE account_no = 2; DELETE FROM account
           WHERE account_no = 3; INSERT INTO account (account_no) VALUES (31)"""
    )
    assert sync() == {"created": 1, "updated": 1, "removed": 1}
    assert {key for key, _ in before ^ set(sql.fetch(versions))} == {"2", "3", "31"}
    assert names()["2"] == "New"


def test_a_transaction_that_commits_late_is_not_missed(shop):
    accounts(shop)
    sync()
    with shop.connect() as late:
        late.execute("UPDATE account SET name = 'Late' WHERE account_no = 1")
        shop.sql("UPDATE account SET name = 'Early' WHERE account_no = 2")
        assert sync() == {"updated": 1}
    assert sync() == {"updated": 1} and names()["1"] == "Late"


def test_it_needs_the_right_to_read_only_the_named_columns(shop):
    accounts(shop, write_back={})
    shop.as_superuser(
        """ALTER TABLE account OWNER TO CURRENT_USER;
           GRANT SELECT (account_no, name, country, revenue) ON account TO shop"""
    )
    assert sync() == {"created": 4}
    link(columns=["secret"])
    assert "permission denied for table account" in refusal()


def test_columns_keep_their_types_whatever_the_sources_settings(shop):
    shop.as_superuser(
        """ALTER ROLE shop SET DateStyle = 'SQL, DMY'; ALTER ROLE shop SET extra_float_digits = -9;
           ALTER ROLE shop SET TimeZone = 'Asia/Tokyo'"""
    )
    shop.sql(
        """CREATE TABLE "Odd %s" (
               id uuid, zip text, size text, ratio float8, day date, at timestamptz,
               local timestamp, "It's %s" bool, tags text[], nan numeric);
           INSERT INTO "Odd %s" VALUES (
               md5('a')::uuid, '01730', '1,234', 0.1234567890123, '2026-03-04',
               '2026-03-04 05:06:07.5Z', '2026-07-01 12:00', true, '{a,b}', 'NaN')"""
    )
    columns = ["zip", "size", "ratio", "day", "at", "local", "It's %s", "tags", "nan"]
    keys = {"set": {"object_type": "Odd"}, "columns": columns, "time_zone": "Europe/Berlin"}
    link(table="Odd %s", kind="records", **keys)
    sync()
    assert [*exported("records")[0].values()][4:-1] == [
        *("01730", "1,234", "0.1234567890123", "2026-03-04", "2026-03-04T05:06:07.500000Z"),
        *("2026-07-01T10:00:00Z", True, "a; b", None),
    ]
    assert list(Attribute.objects.values_list("type", flat=True)) == [
        *("text", "text", "number", "date", "date", "date", "boolean", "text", "number")
    ]
    shop.as_superuser("ALTER ROLE shop RESET ALL")
    assert work(start()).total == 0


def test_a_bad_row_is_listed_by_its_key_and_holds_up_no_other(shop):
    shop.sql(
        r"""CREATE TABLE staff (id text, max_load text, active char(1), away_from text);
            INSERT INTO staff VALUES ('a', ' 5', 'Y', '2026-03-04'), ('b', 'many', 'Y', NULL),
                ('c', '1.5', 'N', NULL), ('d', NULL, '?', NULL), ('e', NULL, 'N', '03/04/2026'),
                (NULL, '1', 'Y', NULL), ('f', '1', 'Y', NULL), ('f', '2', 'Y', NULL),
                ('g', '1', 'N', '13 March 2026'), ('g', '1', 'N', '13 March 2026'),
                (repeat('x', 5000), '1', 'Y', NULL), ('"\,{}', NULL, NULL, NULL)"""
    )
    link(table="staff", kind="people")
    assert sync(state="partial") == {"created": 3}
    assert bad_rows() == {
        "": "Column “id”: a value is required.",
        "b": "Column “max_load”: “many” is not a number.",
        "c": "Column “max_load”: “1.5” is not a whole number of records.",
        "d": "Column “active”: “?” is neither true nor false.",
        "e": "Column “away_from”: “03/04/2026” is not a date with a single reading.",
        "f": "Column “id”: several rows have this id, with other content.",
        "x" * 256: f"Column “id”: “{'x' * 80}…” is longer than 255 characters.",
    }
    assert {row["id"] for row in exported("failures", work(start()))} >= {"b", "(no id)"}
    assert str(Person.objects.get(key="g").away_from) == "2026-03-13"
    shop.sql("UPDATE staff SET max_load = 'x' WHERE id = 'a'; DELETE FROM staff WHERE id IN ('c')")
    shop.sql("UPDATE staff SET max_load = '7' WHERE id = 'b'")
    assert sync(state="partial") == {"created": 1}
    assert Person.objects.get(key="a").max_load == 5 and "a" in bad_rows() and "c" not in bad_rows()


def test_a_row_that_is_gone_frees_its_owners_load(shop):
    accounts(shop)
    sync(), assign()
    load("records", "object_type,id\nAccount,uploaded")
    shop.sql("DELETE FROM account WHERE account_no = 2")
    assert sync() == {"removed": 1, "written_back": 3}
    assert sum(Load.objects.values_list("amount", flat=True)) == 3 and "uploaded" in names()


def test_a_person_who_is_gone_is_inactive_until_they_are_back(shop):
    shop.sql("CREATE TABLE staff AS SELECT unnest(ARRAY['a', 'b', 'c']) AS id, true AS employed")
    link(table="staff", kind="people", where="employed")
    sync()
    Person.objects.filter(key="b").update(active=False)
    shop.sql("UPDATE staff SET employed = id = 'c'")
    assert sync() == {"removed": 1} and sync() == {}
    assert [each["active"] for each in exported("people")] == [False, False, True]
    shop.sql("UPDATE staff SET employed = true")
    assert sync() == {"updated": 1}
    assert [each["active"] for each in exported("people")] == [True, False, True]


@pytest.mark.parametrize(
    ("rows", "gone", "asks"), [(100, 20, False), (100, 21, True), (6, 5, False)]
)
def test_removing_more_than_a_fifth_needs_confirming(shop, rows, gone, asks):
    accounts(shop, rows)
    sync()
    shop.sql(f"DELETE FROM account WHERE account_no <= {gone}; UPDATE account SET name = 'New'")
    run = work(start())
    assert run.asks == asks
    if asks:
        assert "21 of the link's 100 rows" in run.error and "New" not in names().values()
        control.retry(run.pk, confirmed=True)
    assert work(run).counters()["removed"] == gone and len(names()) == rows - gone


def test_a_confirmation_does_not_hold_for_rows_that_have_gone_since_the_question(shop):
    accounts(shop, 30)
    sync()
    shop.sql("DELETE FROM account WHERE account_no > 20")
    run = work(start())
    shop.sql("TRUNCATE account")
    control.retry(run.pk, confirmed=True)
    assert "30 of the link's 30 rows" in work(run).error and len(names()) == 30
    control.retry(run.pk, confirmed=True)
    assert work(run).counters()["removed"] == 30


def test_a_table_that_is_emptied_during_a_sync_removes_nothing(shop):
    accounts(shop, 50)
    sync()
    shop.sql("UPDATE account SET name = 'New'")
    run = start()
    chunk_by_chunk(add_server("a"), 1)
    shop.sql("TRUNCATE account")
    assert work(run).state == "succeeded" and len(names()) == 50
    assert "half loaded" in refusal()


def test_a_row_that_moves_to_another_linked_table_stays(shop):
    accounts(shop)
    shop.sql("CREATE TABLE former (LIKE account)")
    link("Former", **ACCOUNT_LINK | {"table": "former"})
    sync(), sync("Former")
    shop.sql(
        "WITH m AS (DELETE FROM account WHERE revenue < 11 RETURNING *) INSERT INTO former TABLE m"
    )
    assert sync("Former") == sync() == {} and "1" in names()


def test_a_record_that_is_deleted_here_comes_back_with_its_owner(shop):
    accounts(shop)
    shop.sql("UPDATE account SET owner_id = 'kim'")
    sync()
    Record.objects.get(key="1").delete()
    assert sync() == {"created": 1} and {each["owner"] for each in exported("records")} == {"kim"}


def test_a_key_of_several_columns_through_a_view(shop):
    accounts(shop)
    shop.sql("CREATE VIEW typed AS SELECT country AS type, account_no / 3 AS id, name FROM account")
    link(
        "V", table="typed", kind="records", map={"object_type": "type"}, where="name > 'Account 1'"
    )
    assert sync("V") == {"created": 3}
    shop.sql(
        """UPDATE account SET country = 'de' WHERE account_no = 2;
           DELETE FROM account WHERE account_no = 3"""
    )
    assert sync("V") == {"removed": 1}
    assert [(each["object_type"], each["id"]) for each in exported("records")] == [
        ("DE", "0"),
        ("DE", "1"),
    ]
    link(
        "W",
        table="typed",
        kind="records",
        map={"object_type": "type"},
        write_back={"owner": "name"},
    )
    assert "typed is not a table" in refusal("W")


def test_an_edit_has_all_rows_read_again_and_stops_a_sync_of_the_former_link(shop):
    accounts(shop)
    sync()
    link(columns=["country", "revenue", "secret"])
    run = start()
    chunk_by_chunk(add_server("a"), 1)
    link(where="revenue > 0")
    assert "edited meanwhile" in work(run).error
    assert sync() == {"updated": 4}
    link(set={"object_type": "Client"})
    assert sync() == {"created": 4} and Record.objects.count() == 8
    Link.objects.all().delete()
    assert not Row.objects.exists() and Record.objects.count() == 8


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "recrods"}, "Did you mean “records”"),
        ({"write_back": {"onwer": "x"}}, "Did you mean “owner”"),
        ({"where": "true) OR (true"}, "closing parenthesis"),
        ({"where": "a = :b"}, "no inputs"),
        ({"every": "often"}, "not a length of time"),
        ({"to_schema": "old"}, "only for the kind history-orders"),
        ({"direction": "out"}, 'only for a link with direction = "in"'),
        ({"lock_timeout": -1}, "lock_timeout"),
        ({"kind": "sla-assignments"}, "Unknown field “object_type”"),
    ],
)
def test_a_wrong_link_is_refused_without_its_source(db, keys, message):
    with pytest.raises(Refusal, match=message):
        link(**ACCOUNT_LINK | keys)


def test_a_link_that_does_not_fit_its_table_says_why(shop):
    accounts(shop)
    for keys, message in [
        ({"table": "acount"}, "Did you mean “account”"),
        ({"map": {}}, "No column of account gives “id”"),
        ({"columns": ["revnue"]}, "Did you mean “revenue”"),
        ({"write_back": {"owner": "account_no"}}, "it gives id"),
        ({"where": "OWNER_ID IS NULL"}, "our own write could make a row seem gone"),
        ({"where": "nothing"}, 'column "nothing" does not exist'),
        ({"set": {"object_type": "A", "locked": "perhaps"}}, "neither true nor false"),
    ]:
        link(**ACCOUNT_LINK | {"where": ""} | keys)
        assert message in refusal()


@needs_shared
def test_the_example_applies_and_dumps_the_same(db):
    example = config_file.parse((SHARED / "examples/links.toml").read_bytes())
    config_file.apply(example)
    link("Accounts", lock_timeout=2, ignore_replicas=["slow"])
    dumped = config_file.dump()
    assert dumped["links"][0].items() >= {**example["links"][0], "lock_timeout": 2}.items()
    assert config_file.apply(dumped)["updated"] == 0


def test_a_person_who_moves_to_another_linked_table_is_active_whichever_syncs_first(shop):
    shop.sql("CREATE TABLE staff AS SELECT 'a' AS id, 'north' AS region")
    link(table="staff", kind="people", where="region = 'north'"), sync()
    link("South", table="staff", kind="people", where="region = 'south'"), sync("South")
    shop.sql("UPDATE staff SET region = 'south'")
    assert sync() == {"removed": 1} and sync("South") == {"updated": 1}
    assert Person.objects.get().active


def test_what_is_edited_here_gives_way_to_the_table(shop):
    accounts(shop, 3, every="30s")
    sync()
    load("records", "object_type,id,country,own\nAccount,1,IT,kept")
    record = Record.objects.get(key="2")
    record.name = "Edited"
    record.save(update_fields=["name"])
    assert [run.counters()["updated"] for run in look()] == [2] and look() == []
    assert (
        Record.objects.get(key="1").attributes.items() >= {"country": "FR", "own": "kept"}.items()
    )
    assert names()["2"] == "Account 2"
    Attribute.objects.get(name="country").delete()
    assert sync() == {"updated": 3}


def test_an_edit_of_a_person_stays_where_it_is_written_back_or_not_linked(shop):
    shop.sql("CREATE TABLE staff AS SELECT 'a' AS id, 'Ana' AS name, 5 AS max_load")
    link(table="staff", kind="people", write_back={"max_load": "max_load"}), sync()
    config_file.apply({"people": [{"id": "a", "name": "Edited", "max_load": 7, "active": False}]})
    assert sync() == {"updated": 1, "written_back": 1}
    assert list(Person.objects.values_list("name", "max_load", "active")) == [("Ana", 7, False)]


def test_a_record_that_is_deleted_and_uploaded_again_keeps_its_owner(shop):
    accounts(shop, 1)
    shop.sql("UPDATE account SET owner_id = 'kim'"), sync()
    Record.objects.get().delete(), load("records", "object_type,id\nAccount,1")
    look(), sync()
    assert owners(shop) == our_owners() == ["kim"]


def test_odd_names_and_keys_in_a_partitioned_table(shop):
    shop.sql(
        """CREATE TABLE "A %s{x}" ("k%s" text, "c {0}" text, "o'w%" text) PARTITION BY LIST ("k%s");
           CREATE TABLE rest PARTITION OF "A %s{x}" DEFAULT"""
    )
    keys = ["NULL", " a", "a ", "a", "A", 'q"', "b\\", "x%s", "{1,2}", "l\nm", "é'", "\\N", " "]
    shop.sql("INSERT INTO rest SELECT unnest(%s::text[]), 'DE'", [keys])
    names = {"map": {"id": "k%s", "country": "c {0}"}, "write_back": {"owner": "o'w%"}}
    link(**ACCOUNT_LINK | names | {"table": '"A %s{x}"', "columns": []})
    assert sync() == {"created": len(keys)}
    assign(), Record.objects.get(key="x%s").save()
    assert sync() == {"written_back": len(keys)}
    shop.sql("""DELETE FROM rest WHERE "k%s" IN ('NULL', 'a ', ' ')""")
    assert sync() == {"removed": 3}


def test_a_link_that_the_statistics_do_not_know_is_read_by_its_keys(db):
    fill = """INSERT INTO links_row (link_id, key, bucket)
              SELECT %s, n::text, 0 FROM generate_series(1, 3000) AS n"""
    sql.execute(fill, [1]), sql.execute("ANALYZE links_row"), sql.execute(fill, [2])
    with CaptureQueriesContext(connection) as queries:
        assert list(Mirror(2, None, 1).lock(keys_of(["7", "10", "x"]))) == ["10", "7"]
    (query,) = (each["sql"] for each in queries if "links_row" in each["sql"])
    plan = "".join(line for (line,) in sql.fetch(f"EXPLAIN ANALYZE {query}"))
    assert "Rows Removed" not in plan
