from datetime import timedelta

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from console.kit.refusal import Refusal
from console.site.sso import accounts
from console.site.sso.provider import Provider

# The provider is asked only at a login, so this is how long a removed group can outlast it.
SESSION_LENGTH = timedelta(hours=12)
NEXT_PAGE = "page_after_sso"


@never_cache
@require_GET
def begin(request: HttpRequest) -> HttpResponse:
    from console.site.sso import protocol  # Slow to load, and most installations never need it.

    provider, wanted = _provider(), request.GET.get("next", "")
    is_ours = url_has_allowed_host_and_scheme(wanted, request.get_host(), request.is_secure())
    page = request.session[NEXT_PAGE] = wanted if is_ours else reverse("admin:index")
    try:
        callback = request.build_absolute_uri(reverse("sso_finish"))
        return protocol.redirect_to(provider, request, callback)
    except Refusal as refusal:
        return _back_to_the_login(request, refusal, page)


@never_cache
@require_GET
def finish(request: HttpRequest) -> HttpResponse:
    from console.site.sso import protocol

    provider, page = _provider(), request.session.get(NEXT_PAGE, reverse("admin:index"))
    try:
        user = accounts.admit(provider, protocol.claims_from(provider, request))
    except Refusal as refusal:
        return _back_to_the_login(request, refusal, page)
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(SESSION_LENGTH)
    return HttpResponseRedirect(page)


def _provider() -> Provider:
    if not settings.SSO_PROVIDER:
        raise Http404("Single sign-on is not set up.")
    return settings.SSO_PROVIDER


def _back_to_the_login(request: HttpRequest, refusal: Refusal, page: str) -> HttpResponse:
    messages.error(request, str(refusal))
    return redirect_to_login(page)
