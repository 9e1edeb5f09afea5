"""Passes a download to its reader so that neither its size nor the reader's pace starves others.

The export is written to a temporary file as fast as it comes, and sent from there as fast as the
reader takes it. So a slow reader holds a thread, but no database connection and no snapshot.
"""

import os
import select
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from socket import socket
from typing import TypeVar

from django.db import connection
from django.http import HttpRequest

from console.kit.refusal import Refusal

# These two are for each web process.
MOST_DOWNLOADS = 24
MOST_WRITING = 2
PIECE = 64 * 1024
ROWS_IN_A_TURN = 1000
STALLED_SECONDS = 120
READER = "gunicorn.socket"

Row = TypeVar("Row")
Blocks = Generator[bytes, None, None]

_places = threading.BoundedSemaphore(MOST_DOWNLOADS)
_turns = threading.BoundedSemaphore(MOST_WRITING)
_head_of_the_queue = threading.Lock()


def relay(request: HttpRequest, blocks: Iterator[bytes], mark: bytes) -> Iterator[bytes]:
    """Gives the mark, then the blocks, as a streaming response's content.

    The first block is taken at once, so that a refusal can still become a page.
    """
    reader = request.META.get(READER)
    rest = _read_ahead(blocks, reader) if reader else _directly(blocks)
    return _after(mark + next(rest, b""), rest)


def in_turns(request: HttpRequest, rows: Iterable[Row]) -> Iterator[Row]:
    """Lets other exports in between the rows, for a writer that reads them all in one go."""
    for number, row in enumerate(rows, 1):
        if number % ROWS_IN_A_TURN == 0 and READER in request.META:
            _turns.release()
            _wait_for_a_turn()
        yield row


def _after(first: bytes, rest: Blocks) -> Blocks:
    with closing(rest):
        yield first
        yield from rest


def _directly(blocks: Iterator[bytes]) -> Blocks:
    yield from blocks


def _read_ahead(blocks: Iterator[bytes], reader: socket) -> Blocks:
    reader.settimeout(STALLED_SECONDS)
    has_room = select.poll()
    has_room.register(reader, select.POLLOUT)
    with _place(), tempfile.TemporaryFile() as spool:
        sent = 0
        while block := _write_some(blocks):
            spool.write(block)
            spool.flush()
            while sent < spool.tell() and has_room.poll(0):
                piece = os.pread(spool.fileno(), PIECE, sent)
                sent += len(piece)
                yield piece
        connection.close()
        spool.seek(sent)
        while piece := spool.read(PIECE):
            yield piece


def _write_some(blocks: Iterator[bytes]) -> bytearray:
    """Waits for a turn, and writes about a piece of the export. At its end, that is empty.

    Threads share one interpreter, so each export that is being written slows every page down.
    """
    _wait_for_a_turn()
    try:
        written = bytearray()
        for block in blocks:
            written += block
            if len(written) >= PIECE:
                break
        return written
    finally:
        _turns.release()


def _wait_for_a_turn() -> None:
    # Without the queue, whoever has just had a turn would always be first to take the next.
    with _head_of_the_queue:
        _turns.acquire()


@contextmanager
def _place() -> Iterator[None]:
    if not _places.acquire(blocking=False):
        raise Refusal("Too many downloads are under way. Try again in a few minutes.")
    try:
        yield
    finally:
        _places.release()
