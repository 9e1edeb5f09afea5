"""What a user would pick in place of a job on a source: a queue of batches, or a loop."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from uuid import uuid4

from django.conf import settings
from rq import Queue, Worker

from console.site.stack import redis
from tests.benchmarks.measure import timed
from tests.support.cluster import eventually

JOBS = "tests.splitter.statement.by_hand"


def save_as_template(shop):
    shop.sql("VACUUM ANALYZE")
    shop.administer(
        "DROP DATABASE IF EXISTS pristine",
        "CREATE DATABASE pristine TEMPLATE shop STRATEGY file_copy",
    )


def copy_the_template(shop):
    shop.administer(
        "DROP DATABASE shop (FORCE)",
        "CREATE DATABASE shop TEMPLATE pristine OWNER shop STRATEGY file_copy",
        "CHECKPOINT",
    )


def loop(shop, statement, ranges):
    """Each of two connections takes the next range of keys, and commits it."""
    waiting = iter(ranges)

    def take_turns(_):
        with shop.connect(autocommit=True, prepare_threshold=None) as connection:
            for first, last in waiting:
                connection.execute(statement.format(rows=f"id BETWEEN '{first}' AND '{last}'"))

    with timed() as clock, ThreadPoolExecutor(2) as threads:
        list(threads.map(take_turns, range(2)))
    return clock.seconds


def by_hand(shop, send, size, statement, table):
    """Sorted ids are sent as they are read, and each worker keeps its connection."""
    url, sent = f"{shop.url}&application_name={uuid4().hex}", 0
    with timed() as clock, shop.connect() as connection, connection.cursor("ids") as cursor:
        cursor.execute(f"SELECT id::text AS text FROM {table} ORDER BY id")
        while part := cursor.fetchmany(size):
            send(url, statement, [key for (key,) in part])
            sent += 1
        connection.commit()
        for _ in range(sent):
            assert import_module(JOBS).redis.blpop("by hand: done", 30), "A job has failed."
    return clock.seconds


@contextmanager
def other_workers():
    """Two RQ workers that do not fork, which is RQ at its fastest, and two of Celery's."""
    os.environ["BY_HAND_REDIS"] = url = redis.url(settings.HOME)
    jobs = import_module(JOBS)
    rq = ["rq.cli", "worker", "by-hand", "--url", url, "--quiet", "-w", "rq.SimpleWorker"]
    celery = ["celery", "--app", JOBS, "worker", "--concurrency=2", "--without-mingle"]
    with settings.HOME.log("by-hand").open("w") as log:
        processes = [
            subprocess.Popen([sys.executable, "-m", *command], stdout=log, stderr=log)
            for command in (rq, rq, celery)
        ]
    try:
        queue = Queue("by-hand", jobs.redis)
        eventually(lambda: Worker.count(queue=queue) == 2 and jobs.app.control.ping(timeout=0.2))
        yield {
            "RQ": partial(queue.enqueue, jobs.execute, description="a batch", result_ttl=0),
            "Celery": jobs.execute_task.delay,
        }
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()
