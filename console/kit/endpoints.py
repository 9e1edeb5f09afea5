"""What the API's operations share. An app lists its own in `api.py`, on a `router`."""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, datetime, time
from functools import wraps
from hashlib import sha256
from typing import Annotated, Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict
from ninja import Header, Query, Schema
from ninja.operation import Operation
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import BeforeValidator, ConfigDict

from console.kit.audit import act_as
from console.kit.models import Token
from console.kit.refusal import Refusal, quote, unknown

View = Callable[..., Any]

token_checks: list[Callable[[User], None]] = []
"""What higher layers ask of a token's user. Each may raise PermissionDenied."""


class Bearer(HttpBearer):
    """Checked before the body is read, so a caller without the permissions learns nothing."""

    def __init__(self, *permissions: str) -> None:
        super().__init__()
        self.permissions = permissions

    def authenticate(self, request: HttpRequest, token: str) -> Any:
        if user := Token.objects.authenticate(token):
            for check in token_checks:
                check(user)
            if not user.has_perms(self.permissions):
                raise PermissionDenied(f"This needs the permission {', '.join(self.permissions)}.")
            request.user = user
            act_as(user)
        return user


class Input(Schema):
    """A misspelt key is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


def _iso_8601(value: object) -> datetime:
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    raise ValueError("write it as ISO 8601 text, such as 2026-03-01 or 2026-03-01T09:00Z")


Moment = Annotated[datetime, BeforeValidator(_iso_8601)]
"""By itself, pydantic takes 20260301 for seconds since 1970."""


def _iso_day(value: object) -> date:
    moment = _iso_8601(value)
    if moment.time() != time():
        raise ValueError("write a day without a time, such as 2026-03-01")
    return moment.date()


Day = Annotated[date, BeforeValidator(_iso_day)]

IdempotencyKey = Annotated[
    str,
    Header(
        alias="Idempotency-Key",
        max_length=200,
        description="A request that repeats a key starts nothing, and gets the first one's answer.",
    ),
]

Confirm = Annotated[
    bool, Query(description="Goes on despite the warning that was given with the status 409.")
]


def takes_filters(view: View) -> View:
    """Marks an operation that reads further query parameters, and checks them by itself."""
    view.takes_filters = True  # type: ignore[attr-defined]
    return view


def refuse_the_undeclared(operation: Operation) -> None:
    """Makes the operation refuse a parameter or a body that it would otherwise ignore."""
    declared: dict[str, set[str]] = {"query": set(), "form": set(), "file": set(), "body": set()}
    for model in operation.models:
        names = {field.alias or name for name, field in model.model_fields.items()}
        declared[model.__ninja_param_source__] = names
    view = operation.view_func

    @wraps(view)
    def strict(request: HttpRequest, **values: Any) -> Any:
        filters = request.GET.keys() if hasattr(view, "takes_filters") else set()
        _require_known("query parameter", request.GET, declared["query"] | filters)
        if declared["form"] or declared["file"]:
            _require_known("field", request.POST, declared["form"])
            _require_known("file", request.FILES, declared["file"])
        elif not (declared["body"] or _is_empty(request)):
            raise Refusal("This operation takes no body, so nothing was done.", "body")
        return view(request, **values)

    operation.view_func = strict


class JsonOrNothing(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        return {} if _is_empty(request) else super().parse_body(request)


def _is_empty(request: HttpRequest) -> bool:
    """Clients send an empty object, or a form with no field, where they have nothing to say."""
    empty_form = f"--{(request.content_params or {}).get('boundary')}--"
    return b"".join(request.body.split()) in (b"", b"{}", empty_form.encode())


def _require_known(what: str, given: MultiValueDict[str, Any], known: Collection[str]) -> None:
    for name, values in given.lists():
        if name not in known:
            raise unknown(what, name, known, name)
        if len(values) > 1:
            raise Refusal(f"The {what} {quote(name)} is given more than once.", name)


def scoped(request: HttpRequest, key: str) -> str:
    """Ties an idempotency key to its user and address, so that it never meets another caller's."""
    return key and f"api {request.user.pk} {sha256(f'{request.path} {key}'.encode()).hexdigest()}"
