from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Alternative:
    """What a page offers to do in place of what was refused."""

    label: str
    url: str
    action: str = ""
    """Posted to the URL as `action`. Without one, the alternative is a link."""


class Refusal(Exception):
    """A request that cannot be met, with a message that tells the user why."""

    def __init__(
        self, message: str, field: str = "", alternatives: Sequence[Alternative] = ()
    ) -> None:
        super().__init__(message)
        self.field = field
        self.alternatives = alternatives


class Unconfirmed(Refusal):
    """Possible, but only once the user has read the message and said so."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Finds the known name that this one is likely a misspelling of."""
    names = {each.casefold(): each for each in known}
    near = get_close_matches(name.casefold()[:200], names, n=1)
    return names[near[0]] if near else None


def suggest(name: str, known: Iterable[str]) -> str:
    """Writes a sentence that offers the nearest known name or, with none near, lists them."""
    names = sorted({each.casefold(): each for each in known}.values())
    if near := nearest(name, names):
        return f"Did you mean “{near}”?"
    return f"Known: {some(names, 20)}." if names else "There are none."


def unknown(what: str, name: str, known: Iterable[str], field: str = "") -> Refusal:
    return Refusal(f"Unknown {what} {quote(name)}. {suggest(name, known)}", field)


def require_known(what: str, names: Iterable[str], known: Collection[str], field: str = "") -> None:
    """Refuses the first of the names that is not known."""
    for name in names:
        if name not in known:
            raise unknown(what, name, known, field)


def quote(text: object) -> str:
    """Gives a user's value as it appears in a message: short, and free of control characters."""
    value = str(text)
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in value[:80])
    return f"“{shown}…”" if len(value) > 80 else f"“{shown}”"


def some(names: list[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
