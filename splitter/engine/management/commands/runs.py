from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from console.kit.commands import as_table, whole_number
from splitter.engine.management.base import RunCommand
from splitter.engine.request import PRIORITIES, RANGES
from splitter.engine.runs import control
from splitter.engine.runs.notices import undoing
from splitter.engine.runs.summary import find_run, listed_runs, summarise
from splitter.engine.start import undo_run
from splitter.engine.states import RunState

COLUMNS = ["id", "title", "state", "total", "done", "failed", "seconds"]


class Command(RunCommand):
    help = "Lists runs, or shows, waits for, controls or undoes one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "action",
            choices=["list", "show", "wait", *control.ACTIONS, *control.DECISIONS, "tune", "undo"],
        )
        add("id", nargs="?", type=whole_number(0, 2**63 - 1))
        add("--state", choices=RunState.values, help="list: only runs in this state")
        add("--last", type=whole_number(1), default=100, metavar="N", help="list: how many (100)")
        add(
            "--rate-limit",
            type=whole_number(0, RANGES["rate_limit"][1]),
            metavar="N",
            help="tune: 0 lifts it",
        )
        add("--priority", choices=PRIORITIES, help="tune: the new priority")
        limit = whole_number(*RANGES["failure_limit"])
        add("--failure-limit", type=limit, metavar="N", help="tune: failed rows at which it stops")
        add("--confirm", action="store_true", help="resume, retry: go on despite a warning")
        super().add_arguments(parser)

    def handle(self, *, action: str, no_wait: bool, **options: Any) -> None:
        if (action == "list") != (options["id"] is None):
            raise CommandError("Use: runs list, or runs ACTION ID", returncode=2)
        tuned = (options[name] for name in ("rate_limit", "priority", "failure_limit"))
        if action != "tune" and any(value is not None for value in tuned):
            raise CommandError("Limits and priority are set with: runs tune ID", returncode=2)
        if action == "list":
            self._list(options["state"], options["last"])
            return
        run = find_run(options["id"])
        if action in control.ACTIONS or action in control.DECISIONS:
            control.act(action, run.pk, options["confirm"])
        elif action == "tune":
            control.tune(
                run.pk, options["rate_limit"], options["priority"], options["failure_limit"]
            )
        elif action == "undo":
            run = undo_run(run)
        if action in ("wait", "resume", "retry", "undo"):
            self.follow(run.pk, no_wait)
        else:
            halting = action in ("pause", "cancel", "reject") and not no_wait
            self.show(self.wait(run.pk) if halting else find_run(run.pk))

    def _list(self, state: str | None, last: int) -> None:
        runs = listed_runs()
        summaries, rows = [], []
        for run in (runs.filter(state=state) if state else runs)[:last]:
            summaries.append(summarise(run).model_dump())
            cells = {name: summaries[-1][name] for name in COLUMNS}
            if undone := undoing(run):
                cells["state"] += f", {undone.status}"
            rows.append(list(cells.values()))
        self.result(summaries, as_table([name.capitalize() for name in COLUMNS], rows))
