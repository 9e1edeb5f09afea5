from typing import Any

from django.core.management.base import CommandError
from django.utils.module_loading import autodiscover_modules

from console.kit import commands
from console.kit.refusal import some
from splitter.engine.invariant_registry import registry


class Command(commands.Command):
    help = "Checks every stored invariant."

    def handle(self, **options: Any) -> None:
        autodiscover_modules("invariants")
        found = {claim: [str(each) for each in check()] for claim, check in registry.items()}
        broken = {claim: violations for claim, violations in found.items() if violations}
        lines = [
            f"BROKEN  {claim}: {some(violations)}" if violations else f"holds   {claim}"
            for claim, violations in found.items()
        ]
        self.result({"ok": not broken, "checked": len(found), "broken": broken}, "\n".join(lines))
        if broken:
            raise CommandError(f"{len(broken)} of {len(found)} invariants do not hold.")
