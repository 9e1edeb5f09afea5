import re
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from console.site.web import Handler

WITH_A_PORT = re.compile(r"\[(.*)\](?::\d+)?|([\d.]+):\d+")


def find_the_client(get_response: Handler) -> Handler:
    """Puts the client's address into REMOTE_ADDR, for the lock-out and the audit log.

    The forwarding headers are then removed. The audit log would believe them from anyone, and
    would fail to store one that holds no address or port.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        forwarded = request.META.pop("HTTP_X_FORWARDED_FOR", "")
        request.META.pop("HTTP_X_FORWARDED_PORT", "")
        # The last entry is the proxy's own word. A client can write those before it.
        if settings.BEHIND_TLS_PROXY and (address := _address(forwarded.rpartition(",")[2])):
            request.META["REMOTE_ADDR"] = address
        return get_response(request)

    return middleware


def _address(entry: str) -> str | None:
    text = entry.strip()
    if match := WITH_A_PORT.fullmatch(text):
        text = match[1] or match[2] or ""
    try:
        return str(ip_address(text.partition("%")[0]))  # After a % comes a network interface.
    except ValueError:
        return None
