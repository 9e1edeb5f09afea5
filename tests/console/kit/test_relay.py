"""Downloads to a reader on a socket of the test's own. check_web.py has the real servers."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import RequestFactory

from console.kit.files.export import Export
from console.kit.refusal import Refusal
from console.kit.ui import relay
from console.kit.ui.pages import download

BLOCKS = [bytes([n]) * 50_000 for n in range(100)]


@pytest.fixture
def reader():
    """Yields a request, and both ends of its connection."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield RequestFactory().get("/?format=xlsx", **{"gunicorn.socket": ours}), ours, theirs


def test_an_export_is_written_to_its_end_while_nobody_reads(reader):
    request, ours, _ = reader
    ours.setblocking(False)
    with pytest.raises(BlockingIOError):
        while True:
            ours.send(b"x" * 1000)
    blocks = iter(BLOCKS)
    content = relay.relay(request, blocks, b"mark")
    assert next(blocks, None) is None
    assert b"".join(content) == b"mark" + b"".join(BLOCKS)


def test_a_reader_who_keeps_up_gets_the_start_before_the_end_is_written(reader):
    blocks = iter(BLOCKS)
    content = relay.relay(reader[0], blocks, b"")
    assert next(content).startswith(BLOCKS[0]) and len(list(blocks)) > 90
    content.close()


def test_downloads_are_limited_and_each_way_of_ending_frees_a_place(reader):
    def start(blocks=BLOCKS):
        return relay.relay(reader[0], iter(blocks), b"")

    def failing():
        raise Refusal("Too large.")
        yield

    under_way = [start() for _ in range(relay.MOST_DOWNLOADS)]
    with pytest.raises(Refusal, match="Too many downloads"):
        start()
    under_way.pop().close()
    with pytest.raises(Refusal, match="Too large"):
        start(failing())
    assert b"".join(start()) == b"".join(BLOCKS)
    under_way.append(start())
    for content in under_way:
        content.close()


def test_long_workbooks_let_a_short_export_in(reader):
    all_are_writing, has_come = threading.Barrier(relay.MOST_WRITING + 1), threading.Event()

    def until_the_short_one_has_come():
        all_are_writing.wait(60)
        for _ in range(1_000_000):
            if has_come.is_set():
                return
            yield [None]
        raise AssertionError("The short one had to wait for the end.")

    def fetch(rows):
        return b"".join(download(reader[0], "name", Export(["id"], rows)))

    with ThreadPoolExecutor() as pool:
        long = [
            pool.submit(fetch, until_the_short_one_has_come()) for _ in range(relay.MOST_WRITING)
        ]
        all_are_writing.wait(60)
        short = fetch([[1]])
        has_come.set()
    assert {file[:2] for file in [short, *(each.result() for each in long)]} == {b"PK"}
