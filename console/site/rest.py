"""The JSON API: every app's operations, one shape for errors, and the OpenAPI page."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied, RequestDataTooBig, SuspiciousOperation
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.shortcuts import render
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError

from console.kit.discovery import app_modules
from console.kit.endpoints import Bearer, JsonOrNothing, refuse_the_undeclared, token_checks
from console.kit.refusal import Refusal, Unconfirmed
from console.site.sso.accounts import require_recent_login
from console.site.web.api_errors import describe_errors, error_response

DESCRIPTION = """Send a token as `Authorization: Bearer …`. It carries its user's permissions.

Whatever goes wrong, the answer is `{"errors": [{"field": …, "message": …}]}`."""

token_checks.append(require_recent_login)


def _for_users(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.user.is_active or Bearer()(request):
            return view(request, *args, **kwargs)
        return redirect_to_login(request.path)

    return guarded


class Reference(Swagger):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        """Ninja's own page would load its scripts from a CDN."""
        settings = {**self.settings, "url": self.get_openapi_url(api, kwargs)}
        return render(request, "site/api.html", {"swagger_settings": settings})


class Api(NinjaAPI):
    def get_openapi_schema(self, *args: Any, **kwargs: Any) -> Any:
        schema = super().get_openapi_schema(*args, **kwargs)
        describe_errors(schema)
        return schema


api = Api(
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


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, refusal: Refusal) -> JsonResponse:
    return error_response(422 if refusal.field else 409, (refusal.field, str(refusal)))


@api.exception_handler(Unconfirmed)
def _unconfirmed(request: HttpRequest, question: Unconfirmed) -> JsonResponse:
    return error_response(409, ("", f"{question} To go on all the same, add ?confirm=true."))


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, invalid: ValidationError) -> JsonResponse:
    def field(place: tuple[Any, ...]) -> str:
        # It begins with where the value was, and for a body with our parameter's name.
        return ".".join(map(str, place[2 if place[0] == "body" else 1 :]))

    return error_response(422, *((field(each["loc"]), each["msg"]) for each in invalid.errors))


@api.exception_handler(HttpError)
def _rejected(request: HttpRequest, error: HttpError) -> JsonResponse:
    return error_response(error.status_code, ("", str(error)))


@api.exception_handler(PermissionDenied)
def _forbidden(request: HttpRequest, error: PermissionDenied) -> JsonResponse:
    return error_response(403, ("", str(error) or "The token's user may not do this."))


@api.exception_handler(Http404)
def _missing(request: HttpRequest, error: Http404) -> JsonResponse:
    return error_response(404, ("", str(error)))


@api.exception_handler(RequestDataTooBig)
def _too_large(request: HttpRequest, error: RequestDataTooBig) -> JsonResponse:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    return error_response(413, ("body", f"The body is longer than the limit of {limit:,} bytes."))


@api.exception_handler(MultiPartParserError)
@api.exception_handler(SuspiciousOperation)
def _unreadable(request: HttpRequest, error: Exception) -> JsonResponse:
    return error_response(400, ("", f"The request cannot be read. {error}"))
