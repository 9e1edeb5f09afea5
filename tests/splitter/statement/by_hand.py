"""The job that a user would write for RQ or Celery, which the benchmark runs beside ours."""

import os
from functools import lru_cache

import psycopg
from celery import Celery
from redis import Redis

REDIS = os.environ["BY_HAND_REDIS"]

app = Celery(broker=REDIS.replace("unix://", "redis+socket://"))
app.conf.task_ignore_result = True
redis = Redis.from_url(REDIS)


@lru_cache(maxsize=1)
def connect(url):
    return psycopg.connect(url, autocommit=True, prepare_threshold=None)


def execute(url, statement, ids):
    connect(url).execute(statement, ["{" + ",".join(ids) + "}"])
    redis.rpush("by hand: done", 1)


execute_task = app.task(execute)
