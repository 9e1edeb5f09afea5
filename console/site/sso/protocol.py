"""Talks OpenID Connect to the provider, through Authlib: the code flow, with PKCE and a nonce."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingStateError
from authlib.integrations.django_client import OAuth
from django.http import HttpRequest, HttpResponse
from joserfc.errors import JoseError

from console.kit.refusal import Refusal
from console.site.sso.provider import Provider

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
SCOPE = "openid profile email"
SEE_THE_LOG = "The console's log says why."


def redirect_to(provider: Provider, request: HttpRequest, callback: str) -> HttpResponse:
    with _in_our_words():
        client = _client(provider)
        # Some providers tell groups only when asked, and others refuse a scope that they lack.
        offered = client.load_server_metadata().get("scopes_supported") or []
        scope = f"{SCOPE} groups" if "groups" in offered else SCOPE
        return client.authorize_redirect(request, callback, scope=scope)


def claims_from(provider: Provider, request: HttpRequest) -> dict[str, Any]:
    """Exchanges the callback's code, and gives the claims of an ID token that has passed."""
    with _in_our_words():
        client = _client(provider)
        audience = {"aud": {"essential": True, "values": [provider.client_id]}}
        token = client.authorize_access_token(request, claims_options=audience, leeway=60)
        if "id_token" not in token:
            raise Refusal("The provider sent no ID token.")
        claims = dict(token["userinfo"])
        if not (isinstance(claims["sub"], str) and claims["sub"] and claims["sub"].isprintable()):
            raise ValueError(f"The ID token's subject is {claims['sub']!r}.")
        if provider.groups_claim not in claims and "userinfo_endpoint" in client.server_metadata:
            return {**client.userinfo(token=token), **claims}
        return claims


def _client(provider: Provider) -> Any:
    """Makes a new one for each request, so that no changed key or address is ever stale."""
    return OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )


@contextmanager
def _in_our_words() -> Iterator[None]:
    """Keeps the error's own text for the log. Anyone can write one into the callback's address."""
    try:
        yield
    except (AuthlibBaseError, JoseError, requests.RequestException, ValueError) as error:
        log.warning("Single sign-on failed: %r", error)
        raise Refusal(_explain(error)) from error


def _explain(error: Exception) -> str:
    match error:
        case MismatchingStateError():
            return "This login was not started in this browser, or took too long. Try again."
        case AuthlibBaseError(error="expired_token"):
            return "The provider's token has expired. Try again. If it recurs, check both clocks."
        case requests.RequestException():
            return f"The provider cannot be reached. Local accounts still work. {SEE_THE_LOG}"
        case AuthlibBaseError(error="access_denied"):
            return "The provider did not let you in."
    return f"The provider's answer was not accepted. {SEE_THE_LOG}"
