"""Screens that are not one model's list or form."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from hashlib import sha256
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

NO_PART_OF_THE_FORM = ("csrfmiddlewaretoken", "confirmed", "accepted")
REMEMBERED = 20
SENT_BEFORE = (
    "This form had been sent before, so nothing was done a second time. This is what came of it. "
    "To do it again, reload the form."
)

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
                return _tell_of_a_repeat(request, view(request, *args, **kwargs))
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
    """Gives the idempotency key of a form that holds `{% once %}`, so that it starts one run.

    The key covers what was typed. Whoever goes back and corrects the form means a new run.
    """
    if not request.POST.get("token", "").isalnum():
        return ""
    typed = [pair for pair in request.POST.lists() if pair[0] not in NO_PART_OF_THE_FORM]
    files = [(name, file.name, file.size) for name, file in request.FILES.items()]  # type: ignore[union-attr]
    key = f"form {request.path[:150]} {sha256(ascii([sorted(typed), files]).encode()).hexdigest()}"
    request.posted_key = key  # type: ignore[attr-defined]
    return key


def _tell_of_a_repeat(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Says so when a form's key leads to an earlier run, which would look like a new one."""
    if (key := getattr(request, "posted_key", "")) and "Location" in response:
        outcome, sent = [key, response["Location"]], request.session.get("sent", [])
        if outcome in sent:
            messages.info(request, SENT_BEFORE)
        else:
            request.session["sent"] = [*sent, outcome][-REMEMBERED:]
    return response
