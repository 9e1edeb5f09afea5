import pytest

from console.kit.refusal import Refusal
from splitter.records import where
from splitter.records.models import ObjectType
from splitter.records.numbers import as_number
from tests.support.work import load

FILE = """id,name,Country,Net Amount,Since,At,locked,zip
9,Kite TEST,France,9.5,2011-01-31,2011-01-31 23:00,no,01730
10,O'Brien,Germany,100,2011-02-01,2011-02-01 00:00,yes,1730
11,,,,,,,
x,50%,France,-3,2010-12-01,2010-12-01 08:00,no,AB1
"""


@pytest.fixture
def select(db):
    load("records", FILE, set={"object_type": "Account"})
    load("records", "id,Net Amount,Since\n1,much,ever", set={"object_type": "Other"})
    account = ObjectType.objects.get(name="Account")
    return lambda clause: " ".join(
        each.key for each in where.select(account, clause).order_by("pk")
    )


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        ("", "9 10 11 x"),
        ("country = 'France'", "9 x"),
        ("WHERE Country <> 'France';", "10"),
        ("NOT (Country = 'France')", "10"),
        ("Country IS NULL", "11"),
        ("name IS NOT NULL AND NOT locked", "9 x"),
        ('"Net Amount" > 10', "10"),
        ("net_amount BETWEEN -3 AND '9.5'", "9 x"),
        ("net_amount NOT BETWEEN 0 AND 1e2", "x"),
        ("net_amount IN (100.0, 9.50)", "9 10"),
        ("Country NOT IN ('France', 'Spain')", "10"),
        ("Country = 'Germany' OR Country = 'France' AND net_amount < 0", "10 x"),
        ("(Country = 'Germany' OR Country = 'France') AND net_amount < 0", "x"),
        ("name LIKE 'K%TEST%'", "9"),
        ("name NOT LIKE 'K%'", "10 x"),
        ("name ILIKE 'k%' OR upper(name) = 'O''BRIEN'", "9 10"),
        ("name LIKE '%!%' ESCAPE '!'", "x"),
        ("name NOT LIKE '%!%' ESCAPE '!'", "9 10"),
        ("Since >= '2011-01-01' AND Since < DATE '2011-02-01'", "9"),
        ("At < '1 Feb 2011' AND At > Since", "9 x"),
        ("Since < CURRENT_DATE - 7 AND At < now() - INTERVAL '1 year'", "9 10 x"),
        ("At BETWEEN '2011-01-01' AND '2011-01-31'", "9"),
        ("At BETWEEN '2010-12-01 09:00' AND '2011-01-31'", "9"),
        ("At = '2011-01-31' OR '2010-12-01' >= At", "9 x"),
        ("At > DATE '2011-01-31'", "10"),
        ("At > TIMESTAMP '2011-01-31'", "9 10"),
        ("At <= DATE '2011-02-01' - 1", "9 x"),
        ("At <= DATE '2011-02-01' - INTERVAL '2 hours'", "x"),
        ("At IN ('2011-01-31', '2010-12-01 08:00', '2011-02-01 00:01')", "9 x"),
        ("At NOT IN ('2011-01-31', '2010-12-01 08:00')", "10"),
        ("id >= '10'", "10 11"),
        ("id BETWEEN '10' AND 'y'", "9 10 11 x"),
        ("locked = true", "10"),
        ("locked IS NOT TRUE", "9 11 x"),
        ("zip = '01730'", "9"),
        ("zip = 01730", "9"),
        ("id > 9", "10 11"),
        ("SELECT id FROM account WHERE Country = 'Germany'", "10"),
        ("select a.id from Account a where a.net_amount < 0", "x"),
        ("SELECT id FROM Account", "9 10 11 x"),
        ("name = '''; DROP TABLE records_record; -- %s {}'", ""),
        (" OR ".join(f"id = '{n}'" for n in range(11, 2000)), "11"),
    ],
    ids=lambda value: value[:50],
)
def test_a_clause_selects_as_sql_does(select, clause, expected):
    assert select(clause) == expected


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("Contry = 'France'", "no field “Contry”. Did you mean “Country”"),
        ('Country = "Spain"', "Text goes in single quotes"),
        ("net_amount > 'many'", "“many”, which is not a number"),
        ("Since > '03/04/2011'", "ambiguous"),
        ("Since > 5", "not a date"),
        ("Since > net_amount", "compares a date with a number"),
        ("Country = NULL", "IS NULL"),
        ("Country = 'open", "left open"),
        ("Country = = 1", "not valid SQL"),
        ("name LIKE 'a\\'", "escape character"),
        ("id IN (SELECT password FROM auth_user)", "may not hold"),
        ("EXISTS (SELECT 1)", "may not hold"),
        ("pg_sleep(9) IS NULL", "may not hold"),
        ("name = current_user", "may not hold|no field"),
        ("true; DELETE FROM records_record", "one condition"),
        ("DELETE FROM records_record", "may not hold"),
        ("SELECT id FROM auth_user", "only in this form"),
        ("SELECT id FROM Other", "only in this form"),
        ("SELECT id FROM Account LIMIT 1", "only in this form"),
        ("SELECT id FROM Account, auth_user", "only in this form"),
        ("SELECT id FROM Account UNION SELECT 1", "may not hold"),
        ("(" * 21 + "locked" + ")" * 21, "limit of 20"),
        ("NOT " * 5000 + "locked", "limit of 20|not valid SQL"),
        ("locked OR " * 20_000 + "locked", "limit of 100,000"),
    ],
    ids=lambda value: value[:50],
)
def test_anything_else_is_refused_with_its_cause(select, clause, message):
    with pytest.raises(Refusal, match=message):
        select(clause)


def test_the_deepest_allowed_clause_works(select):
    assert select("NOT (" * 20 + "locked" + ")" * 20) == "10"


def test_a_day_is_that_of_the_installations_time_zone(select, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    assert select("At = '2011-02-01'") == "9 10"
    assert select("Since = '2011-02-01'") == "10"


def test_a_clause_reads_numbers_in_text_as_a_rule_does(db):
    spellings = """9580.45; 100,000; 150.000; 1.500.000; $200,000; 200 000; 200'000; +200000; 2e5;
        200000 €; € 200000; (2.50); (200000); 0200000; 200000.; 1,50,000; much; 200000,5; -$5; $-5;
        5-; .5; 50%; 1,5E+3; USD 200000"""
    lines = [f'{n},"{text.strip()}"' for n, text in enumerate(spellings.split(";"))]
    load("records", "\n".join(["id,Sales", *lines]), set={"object_type": "Account"})
    account = ObjectType.objects.get()
    numbers = {each.key: as_number(each.attributes["sales"]) for each in account.records.all()}
    assert numbers["6"] == numbers["9"] == 200_000
    for number in set(numbers.values()) - {None}:
        found = where.select(account, f"Sales BETWEEN '{number:f}' AND '{number:f}'")
        assert {each.key for each in found} == {key for key in numbers if numbers[key] == number}
