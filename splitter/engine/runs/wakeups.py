"""Redis only wakes a slot, which then asks PostgreSQL what to do.

So a message that is lost, repeated or late changes no result.
"""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from django.db import transaction

from splitter.engine.models import Server
from splitter.engine.rules.split import ANY_SERVER

if TYPE_CHECKING:
    from redis import Redis
    from rq import Queue

logger = logging.getLogger(__name__)

WORK = "splitter.engine.worker.shift.work"
TIMEOUT_SECONDS = 2


@cache
def redis() -> "Redis":
    import django_rq

    client = django_rq.get_connection()
    client.connection_pool.connection_kwargs.update(
        socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS
    )
    return client


def is_up() -> bool:
    from redis import RedisError

    try:
        return bool(redis().ping())
    except RedisError:
        return False


def queue(server: str, client: "Redis | None" = None) -> "Queue":
    from rq import Queue
    from rq.serializers import JSONSerializer

    return Queue(f"loadsplitter:{server}", client or redis(), serializer=JSONSerializer)


def wake(server: str, slots: int) -> None:
    """Tops the server's queue up to one message for each slot that should look for work."""
    from redis import RedisError

    try:
        messages = queue(server)
        for _ in range(slots - messages.count):
            messages.enqueue(WORK, server, job_timeout=-1, result_ttl=0, failure_ttl=60)
    except RedisError as error:
        logger.debug("Server %s is not woken yet: %s", server, error)


def wake_on_commit(servers: Iterable[str]) -> None:
    """Wakes slots once the transaction commits.

    `servers` names a server once for each task, and a blank stands for any.
    """
    tasks = Counter(servers)

    def send() -> None:
        for name, slots in Server.objects.accepting().values_list("name", "slots"):
            if count := tasks[name] + tasks[ANY_SERVER]:
                wake(name, min(count, slots))

    transaction.on_commit(send, robust=True)
