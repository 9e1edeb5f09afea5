from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from console.kit.commands import as_table, whole_number
from splitter.engine.management.base import RunCommand, Status
from splitter.engine.models import Chain
from splitter.engine.routines import chains
from splitter.engine.states import ProcessState


class Command(RunCommand):
    help = "Starts a process chain, and waits for it. Or restarts or cancels one of its runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        which = parser.add_mutually_exclusive_group(required=True)
        which.add_argument("name", nargs="?")
        for action in ("restart", "cancel"):
            which.add_argument(f"--{action}", type=whole_number(1, 2**63 - 1), metavar="ID")
        parser.add_argument("--confirm", action="store_true", help="restart despite a warning")
        super().add_arguments(parser)

    def handle(self, *, name: str | None, no_wait: bool, **options: Any) -> None:
        if name is not None:
            pk = chains.start(Chain.find(name)).pk
        elif options["cancel"]:
            chains.cancel(pk := chains.summarise(options["cancel"])["id"])
        else:
            pk = chains.summarise(options["restart"])["id"]
            chains.restart(pk, confirmed=options["confirm"])
        summary = chains.summarise(pk) if no_wait else self._wait(pk)
        rows = [[*process.values()] for process in summary["processes"]]
        heading = f"Chain run {pk} ({summary['chain']}): {summary['state']}."
        self.result(summary, f"{heading}\n\n{as_table(['Process', 'State', 'Run', 'Error'], rows)}")
        if not (no_wait or options["cancel"] or summary["state"] == ProcessState.SUCCEEDED):
            raise CommandError(heading)

    def _wait(self, pk: int) -> dict[str, Any]:
        def look(waited: float) -> tuple[dict[str, Any], Status | None]:
            summary = chains.summarise(pk)
            if summary["state"] != ProcessState.RUNNING:
                return summary, None
            states = {each["name"]: each["state"] for each in summary["processes"]}
            running = ", ".join(name for name in states if states[name] == ProcessState.RUNNING)
            ended = sum(each not in chains.UNFINISHED for each in states.values())
            waits = (each["error"] for each in summary["processes"] if each["state"] == "waiting")
            return summary, Status(running, ended / len(states), " ".join(filter(None, waits)))

        return self.poll(look, f"Chain run {pk} goes on. Stop it with: run_chain --cancel {pk}")
