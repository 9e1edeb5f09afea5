from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from console.kit import outbox
from console.kit.models import Channel, Delivery, Destination, Notification
from console.kit.preferences import CONSOLE_ADDRESS, NOTIFICATION_CHANNELS, NOTIFICATION_INTERVAL
from splitter.engine.preferences import NOTIFY
from splitter.engine.runs import control
from splitter.engine.runs.retention import purge_notifications
from tests.support.cluster import eventually
from tests.support.webhook import deliver, webhook
from tests.support.work import add_items, add_one, work

pytestmark = pytest.mark.django_db


@pytest.fixture
def hook(db):
    outbox.offer("ops")
    with webhook() as receiver:
        yield receiver


def pass_time(seconds):
    Delivery.objects.update(due_at=F("due_at") - timedelta(seconds=seconds))
    Destination.objects.update(next_at=F("next_at") - timedelta(seconds=seconds))


def test_many_in_one_interval_become_one_message(hook):
    CONSOLE_ADDRESS.set("https://console.example/")
    outbox.notify(Notification(subject="First <b>", path="/runs/1/"))
    deliver(hook.url)
    pass_time(6)
    outbox.notify(*(Notification(subject=f"Later {n}", level="failure") for n in range(59)))
    assert hook.received == []
    pass_time(6)
    deliver(hook.url), deliver(hook.url)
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
        deliver(hook.url)
        assert len(hook.received) == sent
    pages = administrator.get("/").text + administrator.get("/kit/channel/").text
    assert "The channel ops is not taking messages" in pages and "secret-path" not in pages
    hook.status = 200
    pass_time(8)
    deliver(hook.url)
    assert [str(notification.uuid) in each["message"] for each in hook.received] == [True] * 4
    assert "not taking" not in administrator.get("/").text


def notify(*bodies):
    notifications = [Notification(subject=f"Run {n}", body=body) for n, body in enumerate(bodies)]
    outbox.notify(*notifications)
    return notifications


def keep_trying(*urls, times=1):
    for _ in range(times):
        pass_time(900)
        deliver(*urls)


def times_taken(hook, notifications):
    text = "".join(each["message"] for each in hook.taken)
    return [text.count(str(each.uuid)) for each in notifications]


def test_a_burst_is_cut_down_to_what_the_service_takes(hook):
    hook.refuses = lambda message: len(message["message"]) > 2000
    burst = notify(*["x" * 80] * 70)
    keep_trying(hook.url, times=2)
    assert times_taken(hook, burst) == [1] * 50 + [0] * 20
    assert hook.taken[-1]["message"].endswith("And 20 more, which the console lists.")
    assert not Delivery.objects.exists() and Channel.objects.get().failures == 0


def test_a_limit_that_apprise_knows_is_never_exceeded(hook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 2000)
    burst = notify(*["x" * 80] * 20, "word " * 1000)
    keep_trying(hook.url)
    assert times_taken(hook, burst) == [1] * 21
    assert max(len(each["message"]) for each in hook.received) <= 2000
    assert sum(each["message"].count("word") for each in hook.received) == 1000


def test_a_retry_sends_only_the_parts_that_have_not_arrived(hook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 2000)
    hook.refuses = lambda message: "middle" in message["message"]
    body = "word " * 1000 + "middle " + "word " * 1000
    notifications = notify(body)
    keep_trying(hook.url, times=2)
    assert hook.taken and Delivery.objects.exists()
    hook.refuses = lambda message: False
    notifications += notify(body)
    keep_trying(hook.url)
    assert times_taken(hook, notifications) == [1, 1]
    assert sum(each["message"].count("word") for each in hook.taken) == 4000
    assert Destination.objects.get().parts_taken == [] and not Delivery.objects.exists()


@settings(max_examples=10)
@given(bodies=st.lists(st.sampled_from(["fine", "fine", "forbidden", "x" * 3000]), max_size=8))
def test_what_is_refused_holds_up_nothing_and_leaves_a_stand_in(hook, bodies):
    hook.taken.clear()
    hook.refuses = lambda message: "forbidden" in (text := message["message"]) or len(text) > 2000
    notifications = notify(*bodies, "forbidden", "fine")
    keep_trying(hook.url, times=2)
    assert times_taken(hook, notifications) == [1] * len(notifications)
    text = "".join(each["message"] for each in hook.taken)
    assert text.count("fine") == bodies.count("fine") + 1
    assert text.count("refused the full text") == len(notifications) - text.count("fine")


def test_a_lone_notification_with_a_refused_subject_gives_way_too(hook):
    hook.refuses = lambda message: "Run" in message["message"]
    notifications = notify("")
    keep_trying(hook.url, times=4)
    assert times_taken(hook, notifications) == [1] and hook.taken[0]["title"] == "A notification"


def test_an_outage_costs_few_requests_and_no_text(hook):
    hook.status = 503
    notifications = notify(*["the text"] * 40)
    keep_trying(hook.url, times=5)
    assert len(hook.received) == 1 + 4 * 4
    hook.status = 200
    keep_trying(hook.url)
    (message,) = hook.taken
    assert message["message"].count("the text") == len(notifications)


def test_each_url_of_a_channel_is_retried_by_itself(hook, administrator):
    with webhook() as failing:
        failing.status = 500
        urls = (failing.url, hook.url, "nothing://known")
        first = notify("first")
        keep_trying(*urls, times=3)
        second = notify("second")
        Delivery.objects.update(due_at=timezone.now() - timedelta(days=1))
        deliver(*urls)  # The failing one is still backing off.
        assert (times_taken(hook, first + second), len(failing.received)) == ([1, 1], 3)
        dashboard = administrator.get("/").text
        assert "URL 1 of 3: It could not" in dashboard and "URL 3 of 3: Its URL" in dashboard

        failing.status = 200
        keep_trying(*urls)
        assert times_taken(hook, first + second) == times_taken(failing, first + second) == [1, 1]
        deliver(hook.url, failing.url)  # The wrong one has been removed.
        assert (len(hook.received), len(failing.taken)) == (2, 1)
    assert not Delivery.objects.exists() and Channel.objects.get().error == ""
    assert "secret" not in str(Destination.objects.values())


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
