"""Reads the output of COPY in blocks. The driver's own loop takes longer than the server."""

import selectors
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg import errors, pq

BLOCK_BYTES = 256 * 1024
AT_THE_END = -1


def blocks_of_lines(connection: psycopg.Connection[Any], statement: str) -> Iterator[list[Any]]:
    """Runs a COPY … TO STDOUT. Each line has its end."""
    server, lines, room = connection.pgconn, [], BLOCK_BYTES
    with connection.cursor().copy(statement), selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ)
        while True:
            size, line = server.get_copy_data(1)
            if size == AT_THE_END:
                break
            if not size:
                selector.select()
                server.consume_input()
                continue
            lines.append(line)
            if (room := room - size) < 0:
                yield lines
                lines, room = [], BLOCK_BYTES
        for result in list(iter(server.get_result, None)):
            if result.status != pq.ExecStatus.COMMAND_OK:
                raise errors.error_from_result(result, connection.info.encoding)
    if lines:
        yield lines
