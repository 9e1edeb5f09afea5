from django.http import HttpRequest

from console.kit.ui.pages import is_confirmed, posted_key, user_of
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data


def start_from_page(request: HttpRequest, wanted: Request) -> Run:
    """Starts a run from a form with `{% once %}`. It may raise a question, which `page` shows."""
    user, key = user_of(request), posted_key(request)
    return distribute_data(wanted, user, key, attended=True, confirmed=is_confirmed(request))
