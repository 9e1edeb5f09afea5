from django.http import HttpRequest


def client_address(request: HttpRequest) -> str:
    """Reads the client's address from X-Forwarded-For.

    The last entry is the proxy's own word. A client can write those before it.
    """
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    return forwarded or request.META["REMOTE_ADDR"]
