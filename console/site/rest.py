"""The JSON API: every app's operations, one shape for errors, and the OpenAPI page."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError

from console.kit.discovery import app_modules
from console.kit.endpoints import Bearer, JsonOrNothing, refuse_the_undeclared
from console.kit.refusal import Refusal, Unconfirmed

DESCRIPTION = """Send a token as `Authorization: Bearer …`. It carries its user's permissions.

An error is `{"errors": [{"field": …, "message": …}]}`, with the status 401 (no valid token),
403 (not allowed), 404 (not found), 409 (not possible now) or 422 (a field is wrong)."""


def _for_users(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.user.is_active or Bearer()(request):
            return view(request, *args, **kwargs)
        return redirect_to_login(request.path)

    return guarded


class Reference(Swagger):
    template = "site/api.html"


api = NinjaAPI(
    title="Loadsplitter",
    description=DESCRIPTION,
    urls_namespace="api",
    auth=Bearer(),
    parser=JsonOrNothing(),
    # The validator would send the schema to a public service. Deep links nest in buttons.
    docs=Reference({"validatorUrl": None, "deepLinking": False}),
    docs_decorator=_for_users,
)
for module in app_modules("api"):
    for path in module.router.path_operations.values():
        for operation in path.operations:
            refuse_the_undeclared(operation)
    api.add_router("", module.router)


def _errors(status: int, *errors: tuple[str, str]) -> JsonResponse:
    listed = [{"field": field or None, "message": message} for field, message in errors]
    return JsonResponse({"errors": listed}, status=status)


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, refusal: Refusal) -> JsonResponse:
    return _errors(422 if refusal.field else 409, (refusal.field, str(refusal)))


@api.exception_handler(Unconfirmed)
def _unconfirmed(request: HttpRequest, question: Unconfirmed) -> JsonResponse:
    return _errors(409, ("", f"{question} To go on all the same, add ?confirm=true."))


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, invalid: ValidationError) -> JsonResponse:
    def field(place: tuple[Any, ...]) -> str:
        # It begins with where the value was, and for a body with our parameter's name.
        return ".".join(map(str, place[2 if place[0] == "body" else 1 :]))

    return _errors(422, *((field(each["loc"]), each["msg"]) for each in invalid.errors))


@api.exception_handler(HttpError)
def _rejected(request: HttpRequest, error: HttpError) -> JsonResponse:
    return _errors(error.status_code, ("", str(error)))


@api.exception_handler(PermissionDenied)
def _forbidden(request: HttpRequest, error: PermissionDenied) -> JsonResponse:
    return _errors(403, ("", str(error) or "The token's user may not do this."))


@api.exception_handler(Http404)
def _missing(request: HttpRequest, error: Http404) -> JsonResponse:
    return _errors(404, ("", str(error)))
