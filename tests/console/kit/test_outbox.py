from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from console.kit import outbox
from console.kit.models import Channel, Delivery, Notification
from console.kit.preferences import CONSOLE_ADDRESS, NOTIFICATION_CHANNELS, NOTIFICATION_INTERVAL
from splitter.engine.preferences import NOTIFY
from splitter.engine.runs import control
from splitter.engine.runs.retention import purge_notifications
from tests.support.cluster import eventually
from tests.support.webhook import webhook
from tests.support.work import add_items, add_one, work

pytestmark = pytest.mark.django_db


@pytest.fixture
def hook(db):
    outbox.offer("ops")
    with webhook() as receiver:
        yield receiver


def pass_time(seconds):
    Delivery.objects.update(due_at=F("due_at") - timedelta(seconds=seconds))
    Channel.objects.update(next_at=F("next_at") - timedelta(seconds=seconds))


def test_many_in_one_interval_become_one_message(hook):
    CONSOLE_ADDRESS.set("https://console.example/")
    outbox.notify(Notification(subject="First <b>", path="/runs/1/"))
    outbox.deliver("ops", hook.url)
    pass_time(6)
    outbox.notify(*(Notification(subject=f"Later {n}", level="failure") for n in range(59)))
    assert hook.received == []
    pass_time(6)
    outbox.deliver("ops", hook.url), outbox.deliver("ops", hook.url)
    (message,) = hook.received
    assert (message["title"], message["type"]) == ("60 notifications", "failure")
    assert message["message"].startswith("First <b>\nhttps://console.example/runs/1/\nId: ")
    assert message["message"].endswith("And 10 more, which the console lists.")
    assert not Delivery.objects.exists()


def test_a_refused_message_backs_off_shows_and_is_sent_again_with_its_id(hook, administrator):
    hook.status = 500
    outbox.notify(notification := Notification(subject="Lost"))
    for seconds, sent in [(10, 1), (0, 1), (2, 2), (2, 2), (2, 3)]:
        pass_time(seconds)
        outbox.deliver("ops", hook.url)
        assert len(hook.received) == sent
    pages = administrator.get("/").text + administrator.get("/kit/channel/").text
    assert "The channel ops is not taking messages" in pages and "secret-path" not in pages
    hook.status = 200
    pass_time(8)
    outbox.deliver("ops", hook.url)
    assert [str(notification.uuid) in each["message"] for each in hook.received] == [True] * 4
    assert "not taking" not in administrator.get("/").text


def test_a_notification_goes_with_its_transaction(hook):
    with transaction.atomic():
        outbox.notify(Notification(subject="Never"))
        transaction.set_rollback(True)
    assert not Notification.objects.exists() and not Delivery.objects.exists()


@pytest.mark.parametrize(
    ("default", "named", "expected"),
    [
        ("all", [], {"ops", "mail"}),
        ("Mail", [], {"mail"}),
        ("none", [], set()),
        ("none", ["typo"], {"typo"}),
    ],
)
def test_which_channels_get_it(hook, administrator, default, named, expected):
    outbox.offer("mail")
    NOTIFICATION_CHANNELS.set(default)
    outbox.notify(Notification(subject="x"), channels=named)
    assert set(Delivery.objects.values_list("channel", flat=True)) == expected
    assert ("LOADSPLITTER_CHANNEL_TYPO" in administrator.get("/").text) == bool(named)


def test_runs_notify_when_they_end_badly_or_by_choice_at_all():
    add_items(1)
    work(add_one()), control.cancel(add_one().pk)
    bad = work(add_one(broken=True))
    NOTIFY.set("always")
    good = work(add_one())
    assert [(each.level, each.path) for each in Notification.objects.reverse()] == [
        ("failure", bad.get_absolute_url()),
        ("info", good.get_absolute_url()),
    ]


def test_only_what_has_been_sent_is_purged(hook):
    outbox.notify(Notification(subject="Unsent")), outbox.notify(Notification(), channels=["none"])
    Notification.objects.update(created_at=timezone.now() - timedelta(days=99))
    purge_notifications()
    assert Notification.objects.get().subject == "Unsent"


def test_a_hanging_channel_delays_nothing_and_a_lost_server_is_told_once(cluster, client_in):
    NOTIFICATION_INTERVAL.set(0)
    with webhook() as good, webhook() as dead:
        dead.open.clear()
        env = {
            "LOADSPLITTER_CHANNEL_GOOD": good.url,
            "LOADSPLITTER_CHANNEL_DEAD": f"{dead.url}?rto=600",
        }
        _, doomed = cluster.start(a=1, b=1, env=env)
        eventually(lambda: Channel.objects.count() == 2)
        operator = client_in("Operator")
        operator.post("/channels/dead/test/"), operator.post("/channels/good/test/")
        eventually(lambda: Channel.objects.get(name="good").sent_at)
        doomed.kill()
        eventually(lambda: any("Server b is lost" in each["message"] for each in good.received))
        assert good.received[0]["title"] == "A test of the channel good, by operator"
        assert (
            dead.received,
            Notification.objects.filter(subject__contains="Server b").count(),
        ) == ([], 1)
