import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from console.kit.refusal import Refusal
from console.site.stack import postgres, redis
from console.site.stack.home import Home
from console.site.stack.services import Services


@contextmanager
def embedded_servers(home: Home, database: bool = True, queue: bool = True) -> Iterator[Services]:
    """Runs PostgreSQL and Redis, and whatever else the caller starts, until the block ends."""
    home.sockets.mkdir(mode=0o700, exist_ok=True)
    if home.sockets.lstat().st_uid != os.geteuid():
        raise Refusal(f"{home.sockets} belongs to another user. Remove it, and start again.")
    home.sockets.chmod(0o711)
    try:
        with Services(home) as services:
            if database:
                services.start(postgres.service(home))
                postgres.create_database(home)
            if queue:
                services.start(redis.service(home))
            yield services
    finally:
        shutil.rmtree(home.sockets, ignore_errors=True)
