import logging
import signal
import socket
import threading
from argparse import ArgumentParser
from typing import Any

from django.db import Error, connection
from django.urls import reverse

from console.kit import commands
from console.kit.refusal import Refusal
from sla.escalation.interval import Settings, catch_up, run_interval
from sla.preferences import INTERVAL
from splitter.engine.agent_registry import rest
from splitter.engine.db.errors import explain
from splitter.engine.request import MAX_NAME
from splitter.engine.timing import HEARTBEAT

logger = logging.getLogger(__name__)


class Command(commands.Command):
    help = "Runs the SLA agent here, until it is stopped. Workers run it by themselves."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--once", action="store_true", help="one interval, even if disabled")
        parser.add_argument(
            "--node",
            default=f"command on {socket.gethostname()}"[:MAX_NAME],
            metavar="NAME",
            help="what the list of intervals calls it",
        )

    def handle(self, *, once: bool, node: str, **options: Any) -> None:
        if not 0 < len(node) <= MAX_NAME:
            raise Refusal(f"A node's name has 1 to {MAX_NAME} characters.")
        reverse("admin:index")  # Loads the URLs now, and not while assignments are locked.
        processed = self._once(node) if once else self._until_stopped(node)
        self.result({"processed": processed}, f"{processed:,} processed.")

    def _once(self, node: str) -> int:
        turn = run_interval(node, Settings.read())
        if turn.failed:
            self.say(f"Actions that failed: {turn.failed:,}.")
        if turn.backlog:
            self.say("More events are due.")
        return turn.processed

    def _until_stopped(self, node: str) -> int:
        stop, processed = threading.Event(), 0
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        signal.signal(signal.SIGINT, lambda *_: stop.set())
        idle = "" if Settings.read().enabled else " It waits, because SLAAgentEnabled is false."
        self.say(f"The SLA agent runs until Ctrl-C.{idle}")
        while not stop.is_set():
            try:
                settings = Settings.read()
                fired, go_on = catch_up(node, settings) if settings.enabled else (0, False)
                processed += fired
                if not go_on:
                    rest(INTERVAL.get, stop)
            except Error as error:
                logger.warning("The interval failed: %s", explain(error))
                connection.close()
                stop.wait(HEARTBEAT)
        return processed
