"""What `verify` checks. An app declares its own in `invariants.py`."""

from collections.abc import Callable, Iterable

from console.kit import sql

registry: dict[str, Callable[[], Iterable[object]]] = {}


def holds(claim: str, violations: str | Callable[[], Iterable[object]]) -> None:
    """Declares an invariant.

    `violations` is a function, or SQL, that names whatever breaks the claim.
    """
    if isinstance(violations, str):
        registry[claim] = lambda: [row[0] for row in sql.fetch(f"{violations} LIMIT 100")]
    else:
        registry[claim] = violations
