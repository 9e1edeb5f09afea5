"""The OpenID Connect provider, as the variables describe it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from console.kit import environment
from console.kit.refusal import Refusal, quote, require_known

REQUIRED = ["issuer", "client_id", "client_secret", "groups"]
OPTIONAL = ["groups_claim"]
LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    groups: list[tuple[str, str]]
    """Pairs of a group of the provider's and one of ours."""
    groups_claim: str = "groups"

    @classmethod
    def from_environment(cls) -> "Provider | None":
        given = environment.named("oidc")
        if not given:
            return None
        require_known("variable", map(_variable, given), [*map(_variable, REQUIRED + OPTIONAL)])
        if missing := [_variable(name) for name in REQUIRED if name not in given]:
            raise Refusal(f"Single sign-on also needs {', '.join(missing)}.")
        _check_issuer(given["issuer"])
        pairs = _read_groups(given.pop("groups"))
        return cls(groups=pairs, **given)

    def our_groups(self, theirs: Collection[object]) -> set[str]:
        return {ours for name, ours in self.groups if name in theirs}


def _variable(name: str) -> str:
    return f"LOADSPLITTER_OIDC_{name.upper()}"


def _check_issuer(issuer: str) -> None:
    try:
        url = urlsplit(issuer)
        is_safe = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK)
    except ValueError:
        is_safe = False
    if not is_safe:
        raise Refusal(f"{_variable('issuer')} must be an https:// address, not {quote(issuer)}.")


def _read_groups(text: str) -> list[tuple[str, str]]:
    pairs = []
    for entry in filter(str.strip, text.split(",")):
        theirs, _, ours = (part.strip() for part in entry.rpartition("="))
        if not (theirs and ours):
            raise Refusal(
                f"{_variable('groups')} holds {quote(entry)}. Write each entry as "
                "provider-group=Operator, with commas between them."
            )
        pairs.append((theirs, ours))
    return pairs
