from dataclasses import dataclass, field


@dataclass
class Card:
    """An area's state on the dashboard. An app gives its own in `cards.py`, as `cards(user)`."""

    title: str
    url: str
    figures: dict[str, object] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    story: "Story | None" = None


@dataclass(frozen=True)
class Story:
    """What an area's sample holds, and what to try with it. `demo.py` gives it as `STORY`."""

    text: str
    invitation: str
    url_name: str
    query: str = ""
