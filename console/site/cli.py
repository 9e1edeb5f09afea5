import io
import os
import sys

from django.core.management import execute_from_command_line
from django.db import OperationalError

from console.kit.refusal import Refusal


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.site.settings")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # Even under cron.
    try:
        execute_from_command_line(sys.argv)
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
