from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from splitter.engine.agent_registry import registry
from splitter.engine.models import Job, Run
from splitter.engine.worker.lookout import Lookout
from tests.support.work import add_one, add_server

pytestmark = pytest.mark.django_db

LONG_AGO = timezone.now() - timedelta(hours=1)


def due_job():
    Job.objects.create(name="Nightly", component="add_one")
    Job.objects.update(next_at=LONG_AGO)


@pytest.mark.parametrize(
    ("news", "woken"),
    [
        (lambda: None, set()),
        (add_one, {"dispatch", "rescue_work"}),
        (
            lambda: Run.objects.filter(pk=add_one().pk).update(error="!"),
            {"complete_halts", "dispatch", "rescue_work"},
        ),
        (lambda: add_server("b", heartbeat_at=LONG_AGO, started_at=LONG_AGO), {"rescue_work"}),
        (lambda: add_server("b"), {"test_sources"}),
        (due_job, {"start_what_is_due"}),
    ],
)
def test_one_query_wakes_the_agents_that_have_work(news, woken, django_assert_num_queries):
    autodiscover_modules("agents")
    add_server("a", started_at=LONG_AGO)
    lookout = Lookout(registry.values(), "a")
    news()
    with django_assert_num_queries(1):
        lookout.look("a")
    called = {name.rpartition(".")[2] for name, call in lookout.calls.items() if call.is_set()}
    assert called == woken
