from splitter.engine.agent_registry import agent, any_of
from splitter.engine.models import Server
from splitter.engine.timing import HEARTBEAT
from splitter.statement import contacts


@agent(every=HEARTBEAT, cue=lambda name: any_of(*contacts.news(name)))
def test_sources(name: str) -> None:
    if server := Server.objects.filter(name=name).first():
        contacts.answer(server)
