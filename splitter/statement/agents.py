from splitter.engine.agent_registry import agent, any_of, for_each
from splitter.engine.models import Server
from splitter.engine.timing import HEARTBEAT
from splitter.sources import connections
from splitter.statement import contacts
from splitter.statement.rehearsal import samples
from splitter.statement.table import expiry


@agent(every=HEARTBEAT, cue=lambda name: any_of(*contacts.news(name)))
def test_sources(name: str) -> None:
    if server := Server.objects.filter(name=name).first():
        contacts.answer(server)


@agent(every=3600)
def remove_old_values(name: str) -> None:
    for_each(connections.here(), expiry.remove_old_values)


@agent(every=HEARTBEAT, exclusive=True, cue=lambda _: any_of(samples.unclaimed()))
def remove_unclaimed_samples(name: str) -> None:
    samples.unclaimed().delete()
