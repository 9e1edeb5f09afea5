"""Housekeeping. Every worker takes part, so production needs no other process."""

from console.kit import environment, outbox
from console.kit.models import Channel, Delivery
from console.kit.sending.sender import Sender, senders_of
from splitter.engine.agent_registry import agent, any_of, for_each
from splitter.engine.chunks import claims
from splitter.engine.db.errors import explain
from splitter.engine.db.sessions import end_connections
from splitter.engine.models import Run, Server, Task
from splitter.engine.routines import chains, schedules
from splitter.engine.runs import halting, notices, rescue, retention, wakeups
from splitter.engine.states import HALTING, WORKING, TaskState
from splitter.engine.timing import TICK


@agent(every=TICK, cue=lambda _: any_of(Task.objects.filter(state=TaskState.QUEUED)))
def dispatch(name: str) -> None:
    """Makes up for lost messages, and wakes slots for tasks whose back-off has ended."""
    server = Server.objects.accepting().with_status().filter(name=name).first()
    if server and (tasks := claims.waiting(server).count()):
        wakeups.wake(name, min(tasks, max(server.slots - server.busy, 1)))


@agent(every=TICK, cue=lambda _: any_of(Run.objects.halting()))
def complete_halts(server: str) -> None:
    """Brings halting runs to rest.

    It runs on every server, because only some may reach what a run works on.
    """
    for run in Run.objects.halting().defer("frozen"):
        try:
            halting.halt(run.pk)
        except Exception as error:
            notices.log_failure_to_halt(run, explain(error))


@agent(
    every=TICK,
    exclusive=True,
    cue=lambda _: any_of(Run.objects.filter(state__in=WORKING | HALTING), rescue.silent_servers()),
)
def rescue_work(server: str) -> None:
    settled = not rescue.just_restarted()
    dead = list(rescue.dead_attempts(trust_silence=settled))
    # All at once, because one frozen attempt may hold the lock that another's rescue needs.
    end_connections([attempt.tag for attempt in dead])
    for_each(dead, rescue.rescue)
    if settled:
        rescue.report_lost_servers()
        for_each(rescue.misplaced_runs().values_list("pk", flat=True), rescue.rehome)


@agent(every=TICK, exclusive=True, cue=lambda _: any_of(*schedules.due(), chains.behind()))
def start_what_is_due(server: str) -> None:
    jobs, due_chains = schedules.due()
    for_each(jobs, schedules.fire)
    for_each(due_chains, schedules.fire)
    # A run's end advances its chain at once. This makes up for a process that died just then.
    for_each(set(chains.behind()), chains.catch_up)


def _deliver(sender: Sender) -> None:
    """Registers an agent for one of a channel's URLs.

    Each has a thread of its own, so that a dead one delays nothing else.
    """
    offered = Channel.objects.filter(name=sender.channel, offered=True)

    def tick(server: str) -> None:
        if not offered.exists():
            outbox.offer(sender.channel)
        sender.deliver()

    tick.__name__ = f"deliver to {sender}"
    waiting = Delivery.objects.filter(channel=sender.channel)
    agent(every=TICK, cue=lambda _: any_of(waiting) | ~any_of(offered))(tick)


for channel, urls in environment.named("channel").items():
    for sender in senders_of(channel, urls):
        _deliver(sender)


@agent(every=3600)
def purge_old_runs(server: str) -> None:
    for_each(retention.expired().values_list("pk", flat=True), retention.purge)
    retention.purge_notifications()
