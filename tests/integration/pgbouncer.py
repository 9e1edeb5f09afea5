"""Debian's PgBouncer, in transaction mode, in front of a source."""

from contextlib import contextmanager

import psycopg

from console.site.stack.services import Service, Services
from tests.integration.downloads import from_this_system
from tests.splitter.sources.support import scratch_home

SETTINGS = """
[databases]
shop = host='{source}' user=shop
[pgbouncer]
unix_socket_dir = {folder}
auth_type = any
pool_mode = transaction
default_pool_size = {pool}
server_login_retry = 1
"""


class PgBouncer:
    def __init__(self, services, folder):
        self.services = services
        self.url = f"postgresql://shop@/shop?host={folder}&port=6432"

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, prepare_threshold=None)

    def answers(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def pgbouncer(shop, pool=8):
    program = from_this_system("pgbouncer", "usr/sbin/pgbouncer")
    owner = (shop.home.path / "postgres").stat()
    with scratch_home() as home, Services(home) as services:
        folder = home.sockets
        folder.mkdir()
        folder.chmod(0o777)
        source = f"{shop.home.sockets}/pg"
        (folder / "settings").write_text(SETTINGS.format(source=source, folder=folder, pool=pool))
        bouncer = PgBouncer(services, folder)
        command = [str(program.path), str(folder / "settings")]
        # It refuses to run as root, and must be able to reach the source's socket.
        account = {"user": owner.st_uid, "cwd": "/"}
        services.start(Service("pgbouncer", command, bouncer.answers, program.env, account))
        yield bouncer
