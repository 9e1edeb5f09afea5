import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from console.kit import sql
from splitter.history import counts, coverage
from splitter.history.index.builtin import BuiltInIndex
from splitter.history.models import Entry, LiveOrder, Order, OrderCount
from splitter.history.rules import months
from splitter.history.runs import archive
from tests.splitter.history.support import archived, criteria, orders, synced

pytestmark = pytest.mark.django_db


def near_the_turn(chance, year=2011):
    turn = datetime(year, chance.randint(2, 4), 1, tzinfo=UTC)
    return turn + timedelta(minutes=chance.randint(-1000, 1000))


def by_month(rows, zone=UTC):
    return Counter(months.of(row.order_date.astimezone(zone)) for row in rows)


def shown(name):
    return +Counter({row.number: getattr(row, name) for row in coverage.grid("SHOP")})


@pytest.mark.parametrize(
    "zone", ["Asia/Kathmandu", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Africa/Monrovia"]
)
def test_counts_that_were_stored_in_one_time_zone_are_right_in_another(settings, zone):
    chance = random.Random(1)
    moments = [near_the_turn(chance, year) for year in (1960, 2011) for _ in range(300)]
    moments.append(datetime(1960, 2, 1, 0, 44, 45, tzinfo=UTC))  # Monrovia was 44:30 behind.
    orders(*(f"A{n},{moment.isoformat()},,," for n, moment in enumerate(moments)))
    settings.TIME_ZONE = zone
    assert shown("orders") == by_month(LiveOrder.objects.all(), ZoneInfo(zone))


@pytest.mark.parametrize("seed", range(3))
def test_the_counts_follow_any_series_of_changes(seed):
    chance = random.Random(seed)

    def upload():
        some = chance.sample(range(20), 8)
        colonies, drafts = ["east", "west"], ["no", "no", "no", "yes"]
        orders(
            *(
                f"A{n},{near_the_turn(chance).isoformat()},{chance.choice(colonies)},"
                f"{chance.choice(drafts)},"
                for n in some
            )
        )

    upload()
    criteria()
    for step in [synced, archived, *chance.choices([upload, synced, archived, counts.add_up], k=9)]:
        step()
        assert shown("orders") == by_month(Order.objects.all())
        assert shown("drafts") == by_month(Order.objects.filter(draft=True))
        assert shown("staged") == by_month(Order.objects.filter(state="staged"))
        assert shown("archived") == by_month(Order.objects.filter(state="archived"))
        assert BuiltInIndex().count_by_month("SHOP") == by_month(Entry.objects.all())
        assert sql.fetch(counts.WRONG) == []


def test_the_preview_counts_to_the_day():
    orders(*(f"A{n},{datetime(2011, 1, 1) + timedelta(n):%F},,," for n in range(90)))
    criteria()
    synced()
    days = (timezone.now() - datetime(2011, 2, 10, tzinfo=UTC)).days
    assert archive.preview("SHOP", days).count == 41 == archived(days).total


def test_adding_up_leaves_one_row_for_a_period():
    for number in range(3):
        orders(f"A{number},2011-01-1{number},,,")
    counts.add_up()
    assert list(OrderCount.objects.values_list("orders", "is_sum")) == [(3, True)]


def test_an_emptied_index_is_noticed_and_verify_finds_a_wrong_count():
    orders()
    criteria()
    synced()
    sql.execute("TRUNCATE history_entry")
    assert "The index lacks 4 orders" in archive.preview("SHOP", 0).obstacle
    OrderCount.objects.update(drafts=7)
    assert sql.fetch(counts.WRONG) == [("SHOP",)]
