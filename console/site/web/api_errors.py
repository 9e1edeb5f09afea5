"""The one shape of the API's errors, also for those that arise before any operation is reached."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from console.kit.files.text import MEGABYTE
from console.kit.refusal import quote
from console.site.web import Handler
from console.site.web.chunked import LONGEST_BODY

MEANINGS = {
    400: "The request cannot be read.",
    401: "There is no valid token.",
    403: "The token's user may not do this.",
    404: "It was not found.",
    405: "The address does not take this method.",
    409: "It is not possible now.",
    413: "The body is too large.",
    422: "A field is wrong.",
    500: "The console failed, or cannot reach its database. Its log says why.",
}
SCHEMA = {
    "type": "object",
    "required": ["errors"],
    "properties": {
        "errors": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["field", "message"],
                "properties": {
                    "field": {"type": ["string", "null"]},
                    "message": {"type": "string"},
                },
            },
        }
    },
}


def error_response(status: int, *errors: tuple[str, str]) -> JsonResponse:
    """Each error is a field, or an empty text, and a message."""
    listed = [{"field": field or None, "message": message} for field, message in errors]
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return JsonResponse({"errors": listed}, status=status, headers=headers)


def describe_errors(openapi: dict[str, Any]) -> None:
    """Adds the errors to each operation of an OpenAPI description."""
    components = openapi["components"]
    components["schemas"]["Errors"] = SCHEMA
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Errors"}}}
    for path in openapi["paths"].values():
        for operation in path.values():
            for status, meaning in MEANINGS.items():
                operation["responses"][status] = {"description": meaning, "content": content}


def errors_as_json(get_response: Handler) -> Handler:
    """Rewrites the pages with which Django answers an error under /api/."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/"):
            return get_response(request)
        response = _refuse_the_body(request) or get_response(request)
        if response.status_code < 400 or response["Content-Type"] == "application/json":
            return response
        # The headers stay: they say which methods are allowed, and hold the browser's safeguards.
        error = error_response(response.status_code, ("", _explain(request, response)))
        response.content = error.content
        response["Content-Type"], response["Content-Length"] = (
            "application/json",
            len(error.content),
        )
        return response

    return middleware


def _refuse_the_body(request: HttpRequest) -> HttpResponse | None:
    length = request.headers.get("Content-Length", "")
    if "Transfer-Encoding" in request.headers and not length:
        # Only a server that cannot tell where the chunks end leaves them so: see chunked.py.
        problem = "Send the body with a Content-Length, and not in chunks."
        return error_response(422, ("body", problem))
    if length.isdecimal() and int(length) > LONGEST_BODY:
        problem = f"The body is longer than the limit of {LONGEST_BODY // MEGABYTE} MB."
        return error_response(413, ("body", problem))
    return None


def _explain(request: HttpRequest, response: HttpResponse) -> str:
    if response.status_code == 404:
        return f"There is no operation at {quote(request.path)}. /api/docs lists them."
    if response.status_code == 405:
        return f"This address takes {response['Allow']}, and not {quote(request.method)}."
    if response["Content-Type"] == "text/plain":
        return response.text
    if response.status_code == 400:
        return f"{MEANINGS[400]} Is its host name in LOADSPLITTER_HOSTS?"
    return MEANINGS.get(response.status_code, response.reason_phrase)
