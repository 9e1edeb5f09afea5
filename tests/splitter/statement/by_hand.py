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


def add_one(url, key_type, ids):
    update = f"UPDATE item SET value = value + 1 WHERE id = ANY(%s::{key_type}[])"
    connect(url).execute(update, ["{" + ",".join(ids) + "}"])
    redis.rpush("by hand: done", 1)


add_one_task = app.task(add_one)
