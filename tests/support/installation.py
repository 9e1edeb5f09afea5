"""A whole installation, started and used through its command line."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil

from tests.support.cluster import MANAGE, alive, send


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Installation:
    def __init__(self, home, program):
        self.home, self.program, self.port = home, program, free_port()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("LOADSPLITTER_", "DJANGO_", "PYTHONPATH"))
        }
        self.env = {**inherited, "LOADSPLITTER_HOME": str(home)}
        self.process, self.seen = None, set()
        self.browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))

    def call(self, *arguments, **options):
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(
            command, env=self.env, cwd="/", capture_output=True, text=True, **options
        )

    def json(self, *arguments):
        result = self.call(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def spawn(self, *arguments, **options):
        process = psutil.Popen([*self.program, *arguments], env=self.env, cwd="/", **options)
        self.seen.add(process)
        return process

    def up(self, *options):
        """Returns what it printed, once it is ready."""
        self.process = self.spawn(
            "up", "--port", str(self.port), *options, stdout=subprocess.PIPE, text=True
        )
        printed = ""
        while "Ctrl-C" not in printed:
            printed += (line := self.process.stdout.readline())
            assert line, "It ended before it was ready."
        self.family()
        return printed

    def family(self):
        for process in alive(self.seen):
            with suppress(psutil.NoSuchProcess):  # It has ended just now.
                self.seen |= set(process.children(recursive=True))
        return alive(self.seen)

    def stop(self, how=signal.SIGINT):
        self.family()
        self.process.send_signal(how)
        self.process.stdout.close()
        return self.process.wait(90)

    def get(self, path, data=None):
        posted = data and urlencode(data).encode()
        with self.browser.open(
            f"http://127.0.0.1:{self.port}{path}", posted, timeout=60
        ) as response:
            return response.read().decode(errors="replace")

    def log_in(self, printed):
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.get("/"))[1]
        password = re.search(r"Password: (\S+)", printed)[1]
        return self.get(
            "/login/", {"username": "admin", "password": password, "csrfmiddlewaretoken": token}
        )


@contextmanager
def installation(program=MANAGE, folder="home"):
    parent = Path(tempfile.mkdtemp(dir="/tmp"))
    parent.chmod(0o711)
    made = Installation(parent / folder, program)
    try:
        yield made
    finally:
        if made.process and made.process.poll() is None:
            made.stop()
        send(made.family(), signal.SIGKILL)
        if (data := made.home / "postgres").is_symlink():
            shutil.rmtree(data.resolve())
        shutil.rmtree(parent)
