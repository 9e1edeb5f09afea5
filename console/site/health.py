from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from console.kit import sql
from splitter.engine.runs import wakeups


@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """Says whether the two servers answer. It is open to anyone, so it tells no more."""
    try:
        database = bool(sql.fetch("SELECT 1"))
    except Error:
        database = False
    parts = {"database": database, "redis": wakeups.is_up()}
    states = {name: "up" if up else "down" for name, up in parts.items()}
    return JsonResponse(states, status=200 if all(parts.values()) else 503)
