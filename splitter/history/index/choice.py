"""Which back end an installation uses. All its processes must agree."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import urlsplit

from console.kit.refusal import Refusal
from splitter.engine.models import Server
from splitter.history.index.base import Index, Unreachable
from splitter.history.index.builtin import BuiltInIndex

VARIABLE = "LOADSPLITTER_SEARCH_URL"
OFFER = f"search server ({VARIABLE})"


def url() -> str:
    return os.environ.get(VARIABLE, "").strip()


def uses_server() -> bool:
    """Says whether a search server is in use, also in a shell that lacks the variable and would
    otherwise fill the wrong index.
    """
    return bool(url()) or any(
        server.live and not server.lacks for server in Server.objects.candidates([OFFER])
    )


def connect(server: bool) -> Index:
    if not server:
        return BuiltInIndex()
    if not url():
        raise Refusal(f"The workers use a search server. Set {VARIABLE} here too.")
    return _server(url())


@contextmanager
def reading() -> Iterator[Index]:
    """Opens the index for screens and commands, whose user will not wait for a retry."""
    try:
        yield connect(uses_server())
    except Unreachable as error:
        raise Refusal(str(error)) from error


@lru_cache(1)
def _server(address: str) -> Index:
    try:
        from splitter.history.index.opensearch import SearchServer
    except ModuleNotFoundError as error:
        raise Refusal(
            f"{VARIABLE} needs the package opensearch-py, which the extra “search” installs."
        ) from error
    try:
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname:
            return SearchServer(address)
    except ValueError:
        pass
    raise Refusal(f"{VARIABLE} is not a URL such as https://user:password@host:9200.")
