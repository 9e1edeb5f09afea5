import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil

from console.kit import sql


@contextmanager
def timed():
    clock, began = SimpleNamespace(), time.perf_counter()
    yield clock
    clock.seconds = time.perf_counter() - began


@contextmanager
def peak_memory(processes):
    """The largest resident size, in MB, of any one process that `processes()` returns."""
    peak, stop = SimpleNamespace(mb=0), threading.Event()

    def watch():
        while not stop.wait(0.25):
            for process in processes():
                with suppress(psutil.NoSuchProcess):
                    peak.mb = max(peak.mb, process.memory_info().rss / 2**20)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        stop.set()
        thread.join()


def settle():
    """So that no measurement pays for the writes of the one before."""
    sql.execute("VACUUM ANALYZE")
    sql.execute("CHECKPOINT")


def report(what, figure, target="", met=True):
    verdict = f"  (target: {target}{'' if met else ', MISSED'})" if target else ""
    print(f"  {what:<62}{figure}{verdict}", flush=True)
