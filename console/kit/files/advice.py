"""Words a remedy for its reader: as a command's flags, or as the choices on a screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_in_command = ContextVar("in_command", default=False)


@contextmanager
def naming_flags() -> Iterator[None]:
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def advise(*, command: str, screen: str) -> str:
    return command if _in_command.get() else screen


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def option(name: str) -> str:
    """Words an option's name as the user knows it: `key_figure` is --key-figure, or
    “Key figure”.
    """
    return advise(command=flag(name), screen=f"“{name.replace('_', ' ').capitalize()}”")


def to_type(heading: str, kind: str) -> str:
    return advise(command=f"use --type {heading}={kind}", screen=f"set its type to {kind}")
