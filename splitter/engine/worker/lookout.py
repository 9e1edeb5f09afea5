"""Asks, in one query a tick, which agents have anything to do.

The others sleep without a connection, so an idle server costs the database almost nothing.
"""

import threading
from collections.abc import Iterable

from django.db import connection
from django.db.models import BooleanField, ExpressionWrapper

from console.kit import sql
from splitter.engine.agent_registry import Agent
from splitter.engine.models import Server
from splitter.engine.timing import HEARTBEAT, LONGEST_SLEEP


class Lookout:
    def __init__(self, agents: Iterable[Agent], server: str) -> None:
        cues = {agent.name: agent.cue(server) for agent in agents if agent.cue}
        self.calls = {name: threading.Event() for name in cues}
        answers = [ExpressionWrapper(cue, BooleanField()) for cue in cues.values()]
        # Built once, because the ORM takes longer to write it than PostgreSQL to answer it.
        own = Server.objects.filter(name=server).order_by()
        self.query = own.values_list(*answers).query.sql_with_params()

    def look(self, server: str) -> None:
        for answers in sql.fetch(*self.query):
            for call, has_work in zip(self.calls.values(), answers, strict=True):
                if has_work:
                    call.set()

    def wait(self, agent: Agent) -> None:
        """Waits until the agent has work.

        It also gets a turn now and then, whatever its cue says.
        """
        if call := self.calls.get(agent.name):
            if not call.wait(HEARTBEAT):
                connection.close()
                call.wait(LONGEST_SLEEP)
            call.clear()

    def wake_all(self) -> None:
        for call in self.calls.values():
            call.set()
