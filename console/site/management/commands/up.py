import secrets
import signal
import socket
import sys
import time
from argparse import ArgumentParser
from datetime import datetime
from http.client import HTTPConnection
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import connection

from console.kit.commands import Command as BaseCommand
from console.kit.commands import whole_number
from console.kit.refusal import Refusal
from console.site import demo
from console.site.stack.embedded import embedded_servers
from console.site.stack.services import Service, Services
from console.site.web import server
from splitter.engine.models import Server

HOST = "127.0.0.1"
PACKAGES = settings.SITE.parent.parent
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Command(BaseCommand):
    help = "Starts PostgreSQL, Redis, the console and a worker, and runs until stopped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="add a server and sample data")
        parser.add_argument("--port", type=whole_number(1, 65535), default=8000, help="(8000)")
        parser.add_argument("--slots", type=whole_number(1, 256), help="per server (one a core)")

    def handle(self, *, port: int, **options: Any) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, _stop)
        address = f"http://{HOST}:{port}/"
        with (
            settings.HOME.claimed(address),
            embedded_servers(
                settings.HOME, settings.EMBEDDED_DATABASE, settings.EMBEDDED_QUEUE
            ) as services,
            _bind(port) as listener,
        ):
            self.say(f"Starting Loadsplitter in {settings.HOME.path}")
            call_command("migrate", verbosity=0, skip_checks=settings.EMBEDDED_DATABASE)
            if options["demo"]:
                demo.offer_source()
            names = demo.SERVERS if options["demo"] else ["local"]
            services.start(*(_worker(name, options["slots"]) for name in names))
            if options["demo"]:
                demo.load_once(self.say)
            # Last, so that whoever sees /healthz answer finds everything else in place.
            services.start(_web(listener, port))
            self.stdout.write(f"\nLoadsplitter is running at {address}\n{_login()}")
            self.stdout.write("\nStop it with Ctrl-C.")
            self.stdout.flush()
            connection.close()
            self._watch(services)

    def _watch(self, services: Services) -> None:
        while True:
            time.sleep(1)
            for name in services.revive():
                self.say(f"{name} stopped and was started again. See {settings.HOME.log(name)}")


def _stop(*_: object) -> None:
    # A second Ctrl-C must not cut the shutdown short and leave processes behind.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


def _bind(port: int) -> socket.socket:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((HOST, port))
    except OSError as error:
        raise Refusal(
            f"Port {port} cannot be used: {error.strerror}. Choose another with --port."
        ) from error
    return listener


def _worker(name: str, slots: int | None) -> Service:
    seen = Server.objects.filter(name=name).values_list("started_at", flat=True)
    before: datetime | None = seen.first()
    command = [sys.executable, "-m", "console.site", "worker", "--server", name]
    return Service(
        f"worker-{name}",
        command + (["--slots", str(slots)] if slots else []),
        lambda: seen.first() != before,
        options={"cwd": PACKAGES},
        # It leaves when a newer worker takes its name. Started again, it would take the name back.
        may_leave=True,
    )


def _web(listener: socket.socket, port: int) -> Service:
    def answers() -> bool:
        try:
            client = HTTPConnection(HOST, port, timeout=10)
            client.request("GET", "/healthz")
            return bool(client.getresponse().status)
        except OSError:
            return False

    return Service(
        "web",
        server.command(f"fd://{listener.fileno()}", "--graceful-timeout=2"),
        answers,
        options={"pass_fds": [listener.fileno()], "cwd": PACKAGES},
    )


def _login() -> str:
    if User.objects.exists():
        return "  Forgot the password? Set a new one with the command `changepassword admin`."
    password = secrets.token_urlsafe(12)
    admin = User.objects.create_superuser("admin", password=password)
    admin.groups.add(Group.objects.get(name="Administrator"))
    return f"  Username: admin\n  Password: {password}\n  Keep it: it is shown only this once."
