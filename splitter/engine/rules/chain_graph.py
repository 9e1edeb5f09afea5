"""The logic of a process chain: what may start, and what never will."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from console.kit.refusal import Refusal, quote, require_known

MAX_PROCESSES = 100
FIRES_ON = {"success": {"succeeded"}, "error": {"failed"}, "always": {"succeeded", "failed"}}


@dataclass(frozen=True)
class Node:
    name: str
    links: Sequence[Sequence[str]] = ()
    """Each is a predecessor's name and a key of FIRES_ON."""
    wait_for: str = "all"


def ordered(nodes: Sequence[Node]) -> list[Node]:
    """Sorts the processes, predecessors first. Refuses a graph that is not a chain."""
    if len(nodes) > MAX_PROCESSES:
        raise Refusal(f"A chain has at most {MAX_PROCESSES} processes.")
    if twice := _repeated([node.name for node in nodes]):
        raise Refusal(f"Two processes are called {quote(twice[0])}. Give each a name of its own.")
    known = {node.name: node for node in nodes}
    before = {node.name: [name for name, _ in node.links] for node in nodes}
    for name, predecessors in before.items():
        require_known("process", predecessors, known)
        if twice := _repeated(predecessors):
            raise Refusal(f"{quote(name)} is linked to {quote(twice[0])} twice.")
    try:
        return [known[name] for name in TopologicalSorter(before).static_order()]
    except CycleError as error:
        raise Refusal(f"The links form a cycle: {' → '.join(error.args[1])}.") from error


def verdict(node: Node, states: Mapping[str, str]) -> str:
    """Decides whether a process is to `start`, `wait` or `skip`.

    No link fires from one that was itself skipped.
    """
    fired = [states[name] in FIRES_ON[on] for name, on in node.links]
    may_yet = [states[name] in ("waiting", "running") for name, _ in node.links]
    enough = all if node.wait_for == "all" or not node.links else any
    if enough(fired):
        return "start"
    return "wait" if enough(map(max, fired, may_yet)) else "skip"


def columns(nodes: Sequence[Node]) -> list[list[Node]]:
    """Puts each process in the first column that is to the right of all its predecessors."""
    depth: dict[str, int] = {}
    for node in ordered(nodes):
        depth[node.name] = max((depth[name] + 1 for name, _ in node.links), default=0)
    return [[each for each in nodes if depth[each.name] == n] for n in sorted(set(depth.values()))]


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
