"""Screens that are not one model's list or form."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.decorators import permission_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.template.response import TemplateResponse
from django.utils.http import content_disposition_header

from console.kit.files.export import WRITERS, Export
from console.kit.refusal import Refusal, Unconfirmed
from console.kit.ui.relay import in_turns, relay

View = Callable[..., Any]
CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def page(*permissions: str) -> Callable[[View], View]:
    """Requires a login and these permissions, and shows a refusal or a question as a page."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                return view(request, *args, **kwargs)
            except Unconfirmed as question:
                return _ask(request, question)
            except Refusal as refusal:
                response = render(request, "kit/refusal.html", "Not possible", refusal=refusal)
                response.status_code = 400
                return response

        return admin.site.admin_view(
            permission_required(permissions, raise_exception=True)(guarded)
        )

    return decorate


@contextmanager
def refusal_as_message(request: HttpRequest) -> Iterator[None]:
    """Shows a refusal above the next page. A question still gets a page of its own."""
    try:
        yield
    except Unconfirmed:
        raise
    except Refusal as refusal:
        messages.warning(request, str(refusal))


def is_confirmed(request: HttpRequest) -> bool:
    """Says whether the user has answered the question that this form raised when first posted."""
    return "confirmed" in request.POST


def _ask(request: HttpRequest, question: Unconfirmed) -> HttpResponse:
    """Shows a question. The page holds what was posted, and posts it again as confirmed."""
    posted = [(name, value) for name, values in request.POST.lists() for value in values]
    action = request.POST.get("action", "start").capitalize()
    context = {"refusal": question, "posted": posted, "action": action}
    return render(request, "kit/question.html", f"{action} all the same?", **context)


def render(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    everything = {**admin.site.each_context(request), "title": title, **context}
    return TemplateResponse(request, template, everything)


def download(request: HttpRequest, name: str, export: Export) -> StreamingHttpResponse:
    extension = request.GET.get("format", "")
    extension = extension if extension in WRITERS else "csv"
    if extension == "xlsx":
        export = Export(export.headings, in_turns(request, export.rows))
    mark = BOM_UTF8 if extension == "csv" else b""  # Excel needs it to see UTF-8.
    return StreamingHttpResponse(
        relay(request, WRITERS[extension](export), mark),
        content_type=CONTENT_TYPES[extension],
        headers={"Content-Disposition": content_disposition_header(True, f"{name}.{extension}")},
    )


def user_of(request: HttpRequest) -> User:
    """Gives the request's user. Behind `page`, the user is never anonymous."""
    assert isinstance(request.user, User)
    return request.user


def posted_key(request: HttpRequest) -> str:
    """Gives the idempotency key of a form that holds `{% once %}`, so that two clicks start one
    run.
    """
    token = request.POST.get("token", "")
    return f"form {request.path[:200]} {token[:32]}" if token.isalnum() else ""
