import gc
import io
import os
import sys
import textwrap

from django.core.management import ManagementUtility, get_commands
from django.db import OperationalError

from console import __version__
from console.kit.refusal import Refusal

PACKAGES = ("console.", "splitter.", "loyalty", "sla")
BORROWED = {
    "migrate": "Creates or upgrades the tables.",
    "createsuperuser": "Adds a user with every permission.",
    "changepassword": "Sets a user's password.",
    "axes_reset": "Lifts all lock-outs after failed logins.",
    "dbshell": "Opens psql on the console's database.",
    "shell": "Opens Python with Loadsplitter set up.",
    "check": "With --deploy, checks the settings for production.",
}


class Utility(ManagementUtility):
    """Django's own would give Django's version, and list its tools for developers."""

    def execute(self) -> None:
        if self.argv[1:] in (["--version"], ["version"]):
            print(__version__)
        else:
            super().execute()

    def main_help_text(self, commands_only: bool = False) -> str:
        if commands_only or self.settings_exception:
            return super().main_help_text(commands_only)
        ours = [name for name, app in get_commands().items() if app.startswith(PACKAGES)]
        helps = {name: self.fetch_command(name).help for name in ours} | BORROWED
        lines = [
            textwrap.fill(text, 100, initial_indent=f"  {name:21}", subsequent_indent=" " * 23)
            for name, text in sorted(helps.items())
        ]
        return "\n".join([f"Usage: {self.prog_name} COMMAND [--help]", "", *lines])


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.site.settings")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # Even under cron.
    try:
        Utility(sys.argv).execute()
    except Refusal as refusal:
        sys.exit(str(refusal))
    except OperationalError as error:
        sys.exit(
            "The database cannot be reached. Start Loadsplitter (./run, or `loadsplitter up`), "
            f"or check LOADSPLITTER_HOME and DATABASE_URL.\n{error}"
        )
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Or Python would search all that it has loaded for cycles, as it exits.
