"""How gunicorn is started, by `up` and by `web` alike."""

import sys

from console.kit.ui.relay import MOST_DOWNLOADS

THREADS_FOR_PAGES = 8


def command(address: str, *options: str, processes: int = 2) -> list[str]:
    """A download keeps its thread for as long as its reader takes, so each has one set aside."""
    return [
        *(sys.executable, "-m", "gunicorn", "console.site.wsgi", f"--bind={address}"),
        *(f"--workers={processes}", f"--threads={MOST_DOWNLOADS + THREADS_FOR_PAGES}"),
        *("--preload", "--no-control-socket", "--keep-alive=0", *options),
    ]
