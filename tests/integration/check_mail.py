"""A worker sends mail to a server on loopback. Part of `./run check-integration`."""

from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from console.kit import outbox
from console.kit.models import Channel, Delivery, Notification
from console.kit.preferences import NOTIFICATION_INTERVAL
from tests.support.cluster import eventually
from tests.support.installation import free_port


class Mailbox:
    def __init__(self):
        self.texts = []

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        text = mail.get_body(["plain"]).get_content()
        if "lottery" in text:
            return "554 Looks like spam"
        self.texts.append(f"{envelope.rcpt_tos} {mail['Subject']} {text}")
        return "250 OK"


@pytest.fixture
def mail_server():
    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    server.start()
    yield server
    server.stop()


def test_a_burst_arrives_once_although_one_of_it_is_taken_for_spam(cluster, mail_server):
    url = f"mailto://127.0.0.1:{mail_server.port}?from=console@example.com&to=ops@example.com"
    NOTIFICATION_INTERVAL.set(0)
    cluster.start(a=1, b=1, env={"LOADSPLITTER_CHANNEL_MAIL": url})
    eventually(Channel.objects.exists)
    burst = [Notification(subject=f"Prüfung {n}", body="It failed.") for n in range(20)]
    burst[3].body = "The lottery failed."
    outbox.notify(*burst)
    eventually(lambda: not Delivery.objects.exists())
    text = "".join(mail_server.handler.texts)
    assert [text.count(str(each.uuid)) for each in burst] == [1] * 20
    assert text.count("It failed.") == 19 and "['ops@example.com'] Prüfung 3 " in text
