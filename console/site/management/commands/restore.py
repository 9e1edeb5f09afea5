from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.kit import commands
from console.kit.audit import log_action
from console.kit.refusal import some
from console.site.archive import restoring
from splitter.engine.models import ChainRun, Run
from splitter.engine.states import ProcessState, RunState
from splitter.imports.models import Upload


class Command(commands.Command):
    help = "Replaces all that the console stores with a backup. Active runs come back paused."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--overwrite", action="store_true", help="even if it holds data")

    def handle(self, *, file: Path, overwrite: bool, **options: Any) -> None:
        left_out = restoring.restore(file, overwrite)
        log_action(Upload(pk=0, name=ascii(file.name)), "Restore a backup")
        paused = list(
            Run.objects.filter(ended_at=None)
            .exclude(state=RunState.AWAITING_APPROVAL)
            .values_list("pk", flat=True)
        )
        held = list(ChainRun.objects.filter(state=ProcessState.HELD).values_list("pk", flat=True))
        said = ["Restored. The logins are now the backup's."]
        if paused:
            said.append(f"These runs are paused: {some([str(pk) for pk in paused])}.")
        if held:
            said.append(f"These chain runs are held: {some([str(pk) for pk in held])}.")
            said.append("Let each go on with: run_chain --restart ID")
        result: dict[str, Any] = {"paused": paused, "held": held}
        if left_out:
            result["left_out"] = left_out
            said += ["This server lacks what these need, so they are left out:", *left_out]
        self.result(result, " ".join(said))
