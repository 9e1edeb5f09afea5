"""Lets a test run a component through the real engine, with no worker process."""

import time
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.utils import timezone

from splitter.engine.chunks import claims
from splitter.engine.component import offered_here
from splitter.engine.models import Run, Server
from splitter.engine.request import Request
from splitter.engine.runs.summary import find_run, why_waiting
from splitter.engine.start import distribute_data
from splitter.engine.worker.shift import Shift, perform


def run_component(name: str, seconds: float = 60, **request: Any) -> Run:
    """Returns the ended run. `request` takes the keys of `distribute_data --input`.

    Only for a test's database: it also performs whatever else is waiting there.
    """
    server = Server.objects.create(
        name=f"test-{uuid4().hex[:8]}",
        slots=1,
        instance=uuid4(),
        offers=offered_here(),
        heartbeat_at=timezone.now() + timedelta(seconds=seconds),
    )
    deadline = time.monotonic() + seconds
    try:
        run = distribute_data(Request.load({"component": name, **request}))
        while not (run := find_run(run.pk)).is_at_rest:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{run} is still {run.state}. {why_waiting(run)}")
            if attempt := claims.claim(server.instance):
                perform(attempt, Shift(server.instance))
            else:
                time.sleep(0.05)
        return run
    finally:
        server.delete()
