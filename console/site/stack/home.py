"""The private folder that holds an installation's key, embedded data and logs."""

import fcntl
import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from console.kit.refusal import Refusal

SYSTEM_HOME = Path("/var/lib/loadsplitter")


def is_root() -> bool:
    return os.geteuid() == 0


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        system = is_root() or os.environ.get("HOME") == str(SYSTEM_HOME)
        default = SYSTEM_HOME if system else "~/.local/share/loadsplitter"
        return cls(Path(os.environ.get("LOADSPLITTER_HOME") or default).expanduser().resolve())

    def variables(self) -> str:
        """Reads the text of `.env`.

        Passing over an unreadable one would lead to the wrong database.
        """
        try:
            return (self.path / ".env").read_text("utf-8-sig")
        except FileNotFoundError:
            return ""
        except (OSError, UnicodeError) as error:
            raise Refusal(f"The variables in {self.path} cannot be read: {error}") from error

    @cached_property
    def secret(self) -> str:
        file = self.path / "secret-key"
        try:
            if not file.exists():
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                # A link appears whole, and only once, when two first commands race.
                with tempfile.NamedTemporaryFile("w", dir=self.path) as draft:
                    draft.write(secrets.token_urlsafe(50))
                    draft.flush()
                    with suppress(FileExistsError):
                        os.link(draft.name, file)
            return file.read_text()
        except OSError as error:
            raise Refusal(
                f"The home folder {self.path} cannot be used: {error.strerror}. "
                "Name another in LOADSPLITTER_HOME."
            ) from error

    @property
    def sockets(self) -> Path:
        """Outside the home, because a socket's path is limited to about 100 bytes."""
        digest = hashlib.sha256(os.fsencode(f"{self.secret}{self.path}")).hexdigest()
        return Path("/tmp", f"loadsplitter-{digest[:16]}")

    def log(self, name: str) -> Path:
        folder = self.path / "logs"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / f"{name}.log"

    @contextmanager
    def claimed(self, address: str) -> Iterator[None]:
        """Holds the home for one `up`. The system lets go of it when that process dies."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.path / "up.lock").open("a+") as lock:
            lock.seek(0)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refusal(
                    f"Loadsplitter is already running from {self.path}, {lock.read()}. "
                    "Stop it first, or give a second installation its own LOADSPLITTER_HOME."
                ) from None
            lock.truncate()
            lock.write(f"at {address} (process {os.getpid()})")
            lock.flush()
            yield
