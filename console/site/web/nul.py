from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest

from console.site.web import Handler


def refuse_nul(get_response: Handler) -> Handler:
    """Refuses an address with a NUL in it.

    PostgreSQL can neither store nor search for it, so no view could answer.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        if "%00" in request.get_full_path():
            return HttpResponseBadRequest(
                "The address holds a NUL character.", content_type="text/plain"
            )
        return get_response(request)

    return middleware
